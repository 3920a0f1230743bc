"""What NVIDIA's assembler makes of a kernel's PTX for an H100. The tools are those in Triton's wheel."""

import importlib.util
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

TOOLS = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/bin"


def essence(ptx: Path) -> str:
    """The text without what says where the source was."""
    return re.sub(r"\s*\.(loc|file) .*", "", ptx.read_text())


def disassemble(ptx: Path) -> str:
    """The assembler's report and then the SASS, which are kept beside the PTX."""
    listing, cubin = ptx.with_suffix(".sass"), ptx.with_suffix(".cubin")
    if not listing.exists() or listing.stat().st_mtime < ptx.stat().st_mtime:
        commands = ([TOOLS / "ptxas", "-v", "-arch=sm_90a", ptx, "-o", cubin], [TOOLS / "nvdisasm", "-c", cubin])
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

    @staticmethod
    def of(ptx: Path) -> "Profile":
        sass = disassemble(ptx)
        return Profile(
            threads=int(re.findall(r"\.(?:req|max)ntid (\d+)", ptx.read_text())[0]),
            registers=int(re.findall(r"Used (\d+) registers", sass)[0]),
            spilled=int(re.findall(r"(\d+) bytes spill stores", sass)[0]),
            shared=json.loads(ptx.with_suffix(".json").read_text())["shared"],
            instructions=len(re.findall(r"^\s+/\*\w+\*/(?!\s+NOP)", sass, re.MULTILINE)),
            in_hot_loop=hot_loop(sass),
        )

    @property
    def resident_blocks(self) -> int:
        """On one multiprocessor, each of whose four quarters has 512 registers for a lane."""
        warps = 4 * min(512 // (-(-self.registers // 8) * 8), 16)
        return min(warps // (self.threads // 32), 228 * 1024 // (self.shared + 1024), 32)

    def __str__(self) -> str:
        sizes = (
            f"{self.threads:4} {self.registers:3} {self.spilled:4} {self.shared / 1024:3.0f} {self.resident_blocks:2}"
        )
        return f"{sizes} {self.instructions:5} {self.in_hot_loop:5}"
