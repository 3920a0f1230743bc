despina_stage(eval analysis)
# Its loops over elements decide how long checking takes, in a development build too.
set_source_files_properties(combine.cpp bounded.cpp memory.cpp product.cpp races.cpp tile.cpp trail.cpp checker.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
