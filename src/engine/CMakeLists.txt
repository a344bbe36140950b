despina_folder(despina_inference despina_telemetry ${CMAKE_DL_LIBS})
