despina_folder()
