def constexpr_function(fn):
    return fn
