find_package(ZLIB REQUIRED)
despina_folder(despina_inference despina_scheduling despina_telemetry ZLIB::ZLIB)
