"""Tensors whose memory is not what it seems, and other libraries' arrays and streams."""

import weakref

import numpy as np
import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def copy_one(Source, Target):
    tl.store(Target, tl.load(Source))


def cut(view, size):
    view.untyped_storage().resize_(size)
    return view


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize("kind", [torch.Tensor, Tagged])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cut(torch.ones(4), 0), "no memory"),
        (lambda: cut(torch.ones(4)[2:], 0), "no memory"),
        (lambda: cut(torch.ones(4, 4)[:, 0], 48), "cut to 48 bytes"),
        (lambda: torch._efficientzerotensor(4), "no (plain )?memory"),
        (lambda: torch._to_functional_tensor(torch.ones(4)[1:]), "no (plain )?memory"),
        (lambda: torch.tensor([1 + 2j]).conj().imag, "resolve_neg"),
        (lambda: despina.reinterpret(torch.tensor([1 + 2j]).conj(), tl.float32), "resolve_conj"),
    ],
)
def test_a_tensor_whose_memory_does_not_hold_it_is_refused(make, message, kind):
    tensor = make()
    if isinstance(tensor, torch.Tensor):
        tensor.__class__ = kind
    with pytest.raises(TypeError, match=f"'Source' of copy_one.*{message}"):
        copy_one[(1,)](tensor, torch.zeros(1))


def test_a_tensor_inside_a_function_transform_is_refused():
    for transform in (torch.func.functionalize, torch.func.vmap):
        with pytest.raises(TypeError, match="'Source' of copy_one.*memory"):
            transform(lambda x: copy_one[(1,)](x, torch.zeros(1)))(torch.ones(4, 4))


def test_empty_and_expanded_tensors_are_taken():
    out = torch.zeros(1)
    copy_one[(0,)](torch.ones(0), torch.ones(4)[4:])
    copy_one[(1,)](torch.ones(1).expand(1000, 1000), out)
    assert out == 1


class Exporter:
    def __init__(self, export):
        self.__dlpack__, self.__dlpack_device__ = export, lambda: (1, 0)


def test_a_capsule_lasts_as_long_as_the_launch():
    def export(**options):
        array = np.full(1 << 22, 5, np.float32)
        watches.append(weakref.ref(array))
        return array.__dlpack__(**options)

    watches, out = [], np.zeros(1, np.float32)
    copy_one[(1,)](Exporter(export), out)
    assert out[0] == 5 and [watch() for watch in watches] == [None]


def test_dlpack_with_and_without_versions():
    x, out = np.ones(1, np.float32), np.zeros(1, np.float32)
    copy_one[(1,)](Exporter(lambda: x.__dlpack__()), Exporter(out.__dlpack__))
    assert out[0] == 1
    with pytest.raises(despina.CompilationError, match="read-only|const"):
        copy_one[(1,)](x, Exporter(lambda **options: out.__dlpack__(**options, copy=True)))
    with pytest.raises(TypeError, match="not an unused DLPack capsule"):
        copy_one[(1,)](x, Exporter(lambda **options: "text"))


def test_the_checker_knows_a_foreign_arrays_extent(monkeypatch):
    monkeypatch.setenv("DESPINA_CHECK", "1")

    @despina.jit
    def clear(X, at):
        tl.store(X + at, 0)

    backwards = Exporter(np.ones(8, np.float32)[6::-2].__dlpack__)
    clear[(1,)](backwards, -6)
    for at in (-7, 1):
        with pytest.raises(RuntimeError, match="out of bounds"):
            clear[(1,)](backwards, at)


def test_a_launch_joins_the_streams_of_all_its_arrays(project):
    script = """
        from kernels import add
        add[(1,)](ones(), ones(stream=1), ones(), 8, 8)
        print(*log()[1:], sep="\\n")
        add[(1,)](ones(stream=70), ones(stream=80), ones(stream=70), 8, 8)
        print(*log(), sep="\\n")
    """
    assert project.simulate(script).stdout.splitlines() == [
        "launch 1 blocks on 3 multiprocessors in stream 0",
        "stream 70 waits for stream 80",
        "launch 1 blocks on 3 multiprocessors in stream 70",
        "stream 80 waits for stream 70",
    ]


def test_the_cuda_array_interface_is_read_in_full(project):
    script = """
        from kernels import add
        x = ones()
        for fields in [{"typestr": ">f4"}, {"typestr": "<c8"}, {"mask": x}, {"stream": 0}, {"data": (4096, False)}]:
            try:
                add[(1,)](ones(**fields), x, x, 8, 8)
            except TypeError as error:
                print(error)
        enter_new_context(1, 3)  # the simulator's memory is the current GPU's
        print(add[(1,)](x, x, x, 8, 8).metadata.target.arch, x.host.sum())
    """
    lines = project.simulate(script).stdout.splitlines()
    causes = ["type >f4", "type <c8", "masked", "stream 0", "no GPU knows its address 0x1000", "90 16.0"]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))


def test_a_gpus_capsule_is_told_the_stream_and_kept_until_the_gpu_is_done(project):
    script = """
        import weakref
        from kernels import add

        class Exporter:
            def __dlpack_device__(self):
                return (2, 0)

            def __dlpack__(self, stream, max_version):
                array = ones().host
                self.stream, self.watch = stream, weakref.ref(array)
                capsule = array.__dlpack__()
                find = ctypes.pythonapi.PyCapsule_GetPointer
                find.restype = ctypes.POINTER(ctypes.c_int)
                find(ctypes.py_object(capsule), b"dltensor")[2] = 2  # the type of its device
                return capsule

        source, out = Exporter(), ones(stream=70)
        add[(1,)](out, source, out, 8, 8)
        print(source.stream, log()[1], out.host.sum())
        for is_busy in (True, False):
            set_conditions(is_busy=is_busy)
            add[(1,)](out, out, out, 8, 8)
            print(source.watch() is not None)
    """
    assert project.simulate(script).stdout == "1 stream 70 waits for stream 0 16.0\nTrue\nFalse\n"


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_a_foreign_array_is_awaited_on_torchs_stream(device, protocol):
    class Foreign:
        pass

    x, out, foreign = torch.zeros(1, device=device), torch.zeros(1, device=device), Foreign()
    theirs, ours = torch.cuda.Stream(), torch.cuda.Stream()

    def export(**options):
        with torch.cuda.stream(theirs):
            return x.__dlpack__(**options)

    if protocol == "dlpack":
        Foreign.__dlpack__, Foreign.__dlpack_device__ = staticmethod(export), x.__dlpack_device__
    else:
        Foreign.__cuda_array_interface__ = x.__cuda_array_interface__ | {"stream": theirs.cuda_stream}
    copy_one[(1,)](foreign, out)
    x.fill_(0), out.add_(0), torch.cuda._sleep(1), torch.cuda.synchronize()  # loading a module would wait for all
    with torch.cuda.stream(theirs):
        torch.cuda._sleep(50_000_000)
        x.fill_(1)
    with torch.cuda.stream(ours):
        copy_one[(1,)](foreign, out)
        assert out.item() == 1
