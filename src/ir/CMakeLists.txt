despina_stage(ir support)
set_source_files_properties(compute.cpp PROPERTIES COMPILE_OPTIONS -O3)  # it holds the evaluator's inner loops
