"""The disk cache."""

import signal
import sys
import time

import pytest

from despina import _native

SCRIPT = """
    import sys, numpy
    from kernels import add
    x, out = numpy.ones(100), numpy.zeros(100)
    for block in map(int, sys.argv[1:]):
        add[(-(-100 // block),)](x, x, out, 100, block)
        print(out.sum(), flush=True)
"""


@pytest.fixture
def add(project):
    script = project.write("script.py", SCRIPT)
    return lambda *blocks, **settings: project.despina(script, *map(str, blocks), **settings)


def identities(project):
    """An entry that is written again is another file."""
    return [entry.stat().st_ino for entry in project.entries()]


def test_a_second_process_reuses_the_code_until_the_kernel_changes(project, add):
    assert add(16).stdout == "200.0\n"
    first = identities(project)
    assert add(16).stdout == "200.0\n" and identities(project) == first and len(first) == 1
    kernels = project.folder / "kernels.py"
    kernels.write_text(kernels.read_text().replace(") + tl.load(Y", ") + 2 * tl.load(Y"))
    assert add(16).stdout == "300.0\n"


def test_a_damaged_or_foreign_entry_is_compiled_again(project, add):
    add(4, 8, 16, 32, 64)
    entries = project.entries()
    good = [entry.read_bytes() for entry in entries]
    flipped = good[0][:-200] + bytes([good[0][-200] ^ 1]) + good[0][-199:]
    damaged = [flipped, good[1][: len(good[1]) // 2], b"", good[0], good[4].replace(b"despina 1", b"despina 9", 1)]
    for entry, contents in zip(entries, damaged, strict=True):
        entry.write_bytes(contents)
    result = add(4, 8, 16, 32, 64)
    assert result.stdout == "200.0\n" * 5 and not result.stderr
    assert [entry.read_bytes() for entry in entries] == good


def test_a_folder_that_cannot_be_written_costs_one_warning(project, add):
    result = add(8, 16, DESPINA_CACHE_DIR=str(project.write("a file", "") / "cache"))
    assert result.stdout == "200.0\n" * 2
    assert result.stderr.count("warning: cannot write") == 1


def test_sixteen_processes_race_while_some_are_killed(project, add):
    blocks = [str(size) for size in range(3, 9)]
    command = (sys.executable, "-m", "despina", "script.py", *blocks)
    processes = [project.start(*command, OMP_NUM_THREADS="1") for _ in range(16)]
    for i, victim in enumerate(processes[:5]):
        victim.stdout.readline()
        time.sleep(0.002 * i)
        victim.send_signal(signal.SIGKILL)
    results = [process.communicate() for process in processes]
    assert results[5:] == [("200.0\n" * 6, "")] * 11
    before = identities(project)
    assert add(*blocks).stdout == "200.0\n" * 6 and identities(project) == before and len(before) == 6


def test_the_entries_used_least_recently_are_dropped(project, monkeypatch):
    monkeypatch.setenv("DESPINA_CACHE_DIR", str(project.cache))
    monkeypatch.setenv("DESPINA_CACHE_SIZE", "1")
    _native.cache_store("favourite", "kept")
    for i in range(100):
        _native.cache_store(f"key {i}", "x" * 50_000)
        time.sleep(0.002)  # file times are coarse
        assert _native.cache_load("favourite") == "kept"
    assert sum(entry.stat().st_size for entry in project.entries()) <= 1 << 20
    assert _native.cache_load("key 0") is None and _native.cache_load("key 99") is not None


@pytest.mark.parametrize(
    ("size", "megabytes"), [("300", 300), ("10G", 10240), ("1.5 GiB", 1536), ("200mb", 200), ("512K", 0.5), ("0", 0)]
)
def test_a_size_may_have_a_unit(project, build, size, megabytes):
    assert f"of {megabytes:.1f} MB" in project.run(build / "bin/despina", "cache", DESPINA_CACHE_SIZE=size).stdout


@pytest.mark.parametrize("size", ["lots", "-1", "10X", "10 GBs", "nan", "G"])
def test_what_is_no_size_is_refused(project, build, size):
    done = project.run(build / "bin/despina", "cache", DESPINA_CACHE_SIZE=size, status=1)
    assert f"DESPINA_CACHE_SIZE is '{size}'" in done.stderr


def test_a_size_of_zero_keeps_nothing(project, add):
    assert add(8, DESPINA_CACHE_SIZE="0").stdout == "200.0\n" and not project.entries()


def test_clearing_spares_other_files(project, add, build):
    add(8, 16)
    stranger = project.cache / "notes.despina"
    stranger.write_text("mine")
    assert f"{project.cache}: 2 entries" in project.run(build / "bin/despina", "cache").stdout
    assert "0 entries" in project.run(build / "bin/despina", "cache", "--clear").stdout
    assert list(project.cache.iterdir()) == [stranger]


def test_gpu_code_is_cached_for_each_device(project, build, checkout):
    script = f"""
        import ctypes, sys, numpy, despina
        sys.path.append({str(checkout / "bench")!r})
        from run import load_kernels
        matmul = load_kernels("despina", {str(checkout / "bench/yardstick/kernels.py")!r}).matmul
        register = ctypes.CDLL({str(build / "libdespina_simulator.so")!r}).simulatorRegisterMemory
        for gpu in (0, 1):
            despina._native.redirect(gpu=gpu, on_storage=lambda *span: register(*map(ctypes.c_size_t, span)))
            a, out = numpy.ones((128, 128), numpy.float16), numpy.zeros((128, 128), numpy.float16)
            matmul[(2,)](a, a, out, *[128] * 3, *[128, 1] * 3, 64, 128, 64, False, False)
            print(out.min(), out.max())
    """
    driver = {"DESPINA_CUDA_DRIVER": str(build / "libdespina_simulator.so")}
    assert project.script(script, **driver).stdout == "128.0 128.0\n" * 2
    first = identities(project)
    assert project.script(script, **driver).stdout == "128.0 128.0\n" * 2
    assert identities(project) == first and len(first) == 2


def test_dumping_shows_each_step(project, add):
    add(16)
    add(16, DESPINA_DUMP="dump")
    names = [path.name[3:] for path in sorted(project.folder.glob("dump/add-*/*"))]
    assert names[0] == "ir.ir" and names[-1] == "asm.s" and "optimized.ir" in names
