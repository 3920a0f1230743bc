# Writes each Python file of FOLDER to OUTPUT as an initialiser of prelude::File.
file(GLOB paths ${FOLDER}/*.py)
file(WRITE ${OUTPUT} "")
foreach(path IN LISTS paths)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} text)
  file(APPEND ${OUTPUT} "File{\"${name}\", R\"prelude(${text})prelude\"sv},\n")
endforeach()
