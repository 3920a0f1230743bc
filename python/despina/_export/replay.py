"""A package's own test, which makes the recorded launches again through the C functions."""

from . import c
from .functions import Function, GridForm
from .launches import Leaf
from .parameters import Parameter
from .recorder import Record
from .snapshots import Snapshot

_ALIGNMENT = 256


class Replay:
    def __init__(self) -> None:
        self.data = bytearray()
        self.definitions: list[str] = []
        self.rows: list[str] = []
        self._offsets: dict[bytes, int] = {}

    def add(self, function: Function) -> int:
        """Gives the number of its launches that are replayed."""
        before = len(self.rows)
        for record in function.records:
            if record.snapshot and record.snapshot.is_finished:
                self._add_launch(function, record, record.snapshot)
        return len(self.rows) - before

    def _offset_of(self, contents: bytes | None) -> int:
        assert contents is not None
        if contents not in self._offsets:
            self._offsets[contents] = len(self.data)
            self.data += contents
        return self._offsets[contents]

    def _add_launch(self, function: Function, record: Record, snapshot: Snapshot) -> None:
        number = len(self.rows)

        def spell_tensor(leaf: Leaf) -> str:
            assert leaf.tensor
            address, dtype = leaf.tensor.address, c.dtype(leaf.type)
            for index, storage in enumerate(snapshot.storages):
                if storage.holds(address):
                    offset = address - storage.address
                    return f"view(memory[{index}] + {offset}, {storage.size - offset}, {dtype})"
            return f"view(NULL, 0, {dtype})"

        grid = list(map(str, record.sizes)) if function.grid_form == GridForm.PARAMETER else []
        if function.grid_form == GridForm.CALLBACK:
            self.definitions.append(_grid_callback(function, record, number))
            grid = [f"grid_{number}", "NULL"]
        arguments = [each.spell(record.leaves[name], spell_tensor) for name, each in function.parameters.items()]
        storages = "".join(
            f"    {{{storage.size}, {storage.address % _ALIGNMENT}, {self._offset_of(storage.before)}, "
            f"{self._offset_of(storage.after)}, {c.dtype(storage.written_type or 'none')}}},\n"
            for storage in snapshot.storages
        )
        listed = ",\n      ".join(["device", *grid, *arguments])
        self.definitions.append(
            f"static const recorded_storage storages_{number}[] = {{\n{storages}}};\n"
            f"static int launch_{number}(despina_device device, char** memory) {{\n"
            f"  return {function.name}(\n      {listed});\n}}\n"
        )
        self.rows.append(
            f'    {{"{function.name}", launch_{number}, storages_{number}, {len(snapshot.storages)}, '
            f"{int(record.is_on_gpu)}, {int(record.is_emulated)}}},\n"
        )


def _grid_callback(function: Function, record: Record, number: int) -> str:
    is_same = c.all_of(
        condition
        for name, field in function.chosen.items()
        for condition in Parameter(f"choice->{field.name}", field.leaves).matches(record.leaves[name])
    )
    sizes = "".join(f"  sizes[{axis}] = has_other_choice ? 0 : {size};\n" for axis, size in enumerate(record.sizes))
    return (
        f"static void grid_{number}(const {function.name}_choice* choice, int64_t sizes[3], void* user) {{\n"
        f"  (void)choice, (void)user;\n  has_other_choice = !({is_same});\n{sizes}}}\n"
    )
