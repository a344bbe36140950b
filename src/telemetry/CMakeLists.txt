find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)
find_package(OpenSSL REQUIRED)
despina_folder(despina_tensor nlohmann_json::nlohmann_json ${PROMETHEUS_CORE_LIBRARY} OpenSSL::SSL)
