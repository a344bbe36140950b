find_package(re2 CONFIG REQUIRED)
despina_folder(re2::re2 rt despina_repository)
target_compile_definitions(despina_server PRIVATE DESPINA_VERSION="${PROJECT_VERSION}")
