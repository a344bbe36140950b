despina_folder(despina_repository)
target_compile_definitions(despina_server PRIVATE DESPINA_VERSION="${PROJECT_VERSION}")
