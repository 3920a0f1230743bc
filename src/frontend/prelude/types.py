"""Types."""


def dtype(name):
    """The type of that name, such as "fp32" or "int8". A tensor's is `x.dtype`, and a pointer's target is
    `p.dtype.element_ty`. A type has `primitive_bitwidth`, `itemsize` and predicates such as `is_floating()`."""


def pointer_type(element_ty, address_space=1, const=False):
    """The type of a pointer. An int64 converts to one with `.to()`."""


def block_type(element_ty, shape):
    """The type of a tile, as `x.type` gives it."""


def constexpr(value):
    """As an annotation, marks a parameter or a variable whose value is known at compile time."""


class constexpr_type:
    """What `x.type` is for a compile-time number."""

    value: constexpr


def slice(start, stop, step):
    """A slice, as `start:stop:step` makes."""


def tuple(args, type=None):
    """A tuple of the items."""


def get_int_dtype(bitwidth, signed):
    """The integer type of that width."""
    return dtype(f"int{bitwidth}" if signed or bitwidth == 1 else f"uint{bitwidth}")


int1 = dtype("int1")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = dtype("uint64")
float8e4nv = dtype("fp8e4nv")
float8e5 = dtype("fp8e5")
float8e4b8 = dtype("fp8e4b8")
"""AMD's `torch.float8_e4m3fnuz`, up to 240. It has no infinity and no negative zero, and 0x80 is its NaN. Converting
to it saturates, from infinity too. NVIDIA's GPUs do not have it."""
float8e5b16 = dtype("fp8e5b16")
"""The same for `torch.float8_e5m2fnuz`, up to 57344."""
float16 = dtype("fp16")
bfloat16 = dtype("bf16")
float32 = dtype("fp32")
float64 = dtype("fp64")
pi32_t = pointer_type(int32)


class float8e4b15:
    """An 8-bit float that can be named and compared with, but not computed in."""


class const:
    """As an annotation, marks a pointer that the kernel only reads through."""


class PropagateNan:
    """Whether a minimum or a maximum passes NaN on (`ALL`) or ignores it (`NONE`)."""

    NONE = 0
    ALL = 0xFFFF


class tensor:
    """A run-time scalar or tile. It has `dtype`, `shape`, `numel`, `T` and `to()`, and any function here that takes a
    tensor first is also its method."""

    @property
    def T(self):
        return self.trans()

    def logical_and(self, other):
        return self and other

    def logical_or(self, other):
        return self or other
