"""What NVIDIA's assembler makes of a kernel's PTX. The tools are those in Triton's wheel."""

import importlib.util
import json
import re
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

TOOLS = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/bin"


class Chip(NamedTuple):
    """The limits of one multiprocessor, and the generation of its best matrix instruction."""

    shared: int
    warps: int
    blocks: int
    generation: int = 1


CHIPS = {
    75: Chip(64 << 10, 32, 16),
    80: Chip(163 << 10, 64, 32),
    86: Chip(99 << 10, 48, 16),
    89: Chip(99 << 10, 48, 24),
    90: Chip(227 << 10, 64, 32, 2),
    100: Chip(227 << 10, 64, 32, 2),
    120: Chip(99 << 10, 48, 24),
}


def essence(ptx: Path) -> str:
    """The text without what says where the source was."""
    return re.sub(r"\s*\.(loc|file) .*", "", ptx.read_text())


def assembler(target: int) -> Path:
    return TOOLS / ("ptxas-blackwell" if target >= 100 else "ptxas")


def disassemble(ptx: Path, target: int) -> str:
    """The assembler's report and then the SASS, which are kept beside the PTX."""
    listing, cubin = ptx.with_suffix(".sass"), ptx.with_suffix(".cubin")
    if not listing.exists() or listing.stat().st_mtime < ptx.stat().st_mtime:
        ptxas, chip = assembler(target), f"sm_{target}{'a' * (target >= 90)}"
        commands = ([ptxas, "-v", f"-arch={chip}", ptx, "-o", cubin], [TOOLS / "nvdisasm", "-c", cubin])
        listing.write_bytes(b"".join(subprocess.check_output(each, stderr=subprocess.STDOUT) for each in commands))
    return listing.read_text()


def hot_loop(sass: str) -> int:
    """The length of the innermost loop with the most matrix instructions or, failing those, of the longest."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    loops: list[range] = []
    for label, instruction in re.findall(r"^(\.L\w+):|^\s+/\*\w+\*/(.*);", sass, re.MULTILINE):
        if label:
            labels[label] = len(instructions)
            continue
        instructions.append(instruction)
        if (target := re.search(r"BRA.*(\.L\w+)", instruction)) and target[1] in labels:
            loops.append(range(labels[target[1]], len(instructions)))
    # A wait on a barrier loops too, and may jump back from the end of the kernel.
    loops = [loop for loop in loops if len(loop) > 8 and "SYNCS" not in instructions[loop.stop - 3]]
    innermost = [a for a in loops if not any(a != b and a.start <= b.start and b.stop <= a.stop for b in loops)]
    return max(((sum("MMA" in instructions[i] for i in loop), len(loop)) for loop in innermost), default=(0, 0))[1]


@dataclass
class Profile:
    threads: int
    registers: int
    spilled: int
    shared: int
    instructions: int
    in_hot_loop: int
    target: int
    products: list[str]

    @staticmethod
    def of(ptx: Path) -> "Profile":
        """It is kept beside the launch's options, which are then all that a record needs."""
        path = ptx.with_suffix(".json")
        facts = json.loads(path.read_text())
        if "profile" not in facts:
            facts["profile"] = asdict(Profile._measure(ptx, facts["shared"], facts.get("target", 90)))
            path.write_text(json.dumps(facts))
        return Profile(**facts["profile"])

    @staticmethod
    def if_it_fits(ptx: Path) -> "Profile | None":
        """Triton compiles a kernel with too much shared memory, and refuses only to launch it."""
        profile = Profile.of(ptx) if ptx.with_suffix(".json").exists() else None
        return profile if profile and profile.shared <= CHIPS[profile.target].shared else None

    @staticmethod
    def _measure(ptx: Path, shared: int, target: int) -> "Profile":
        sass = disassemble(ptx, target)
        return Profile(
            threads=int(re.findall(r"\.(?:req|max)ntid (\d+)", ptx.read_text())[0]),
            registers=int(re.findall(r"Used (\d+) registers", sass)[0]),
            spilled=int(re.findall(r"(\d+) bytes spill stores", sass)[0]),
            shared=shared,
            instructions=len(re.findall(r"^\s+/\*\w+\*/(?!\s+NOP)", sass, re.MULTILINE)),
            in_hot_loop=hot_loop(sass),
            target=target,
            products=sorted(set(re.findall(r"\b[A-Z]+MMA[\w.]*", sass))),
        )

    @property
    def generation(self) -> int:
        """Of its best matrix instruction: 0 for none, 1 for `mma.sync`, and 2 for `wgmma` or `tcgen05`."""
        return max((2 if re.match("UTC|.GMMA", product) else 1 for product in self.products), default=0)

    @property
    def resident_blocks(self) -> int:
        """On one multiprocessor, each of whose four quarters has 512 registers for a lane."""
        chip = CHIPS[self.target]
        warps = min(4 * (512 // (-(-self.registers // 8) * 8)), chip.warps)
        return min(warps // (self.threads // 32), (chip.shared + 1024) // (self.shared + 1024), chip.blocks)

    def __str__(self) -> str:
        sizes = (
            f"{self.threads:4} {self.registers:3} {self.spilled:4} {self.shared / 1024:3.0f} {self.resident_blocks:2}"
        )
        return f"{sizes} {self.instructions:5} {self.in_hot_loop:5}"
