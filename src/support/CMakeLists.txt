despina_stage(support)
despina_find_header(DESPINA_FMT_INCLUDE fmt/core.h libfmt-dev)
target_include_directories(despina_support SYSTEM PUBLIC ${DESPINA_FMT_INCLUDE})
