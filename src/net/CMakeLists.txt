find_package(ZLIB REQUIRED)
despina_folder(despina_server ZLIB::ZLIB)
