"""The differences between two states, in the words of the boundary table's `mayChange` lists."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    name: str
    detail: str
    value: object = None

    def is_named_in(self, changes):
        shown = "empty" if self.value in ("", None) else self.value
        return self.name in changes or f"{self.name} = {shown}" in changes

    def __str__(self):
        return f"{self.name}: {self.detail}"


def differences(honest, state):
    for key in honest.rows.keys() - state.rows.keys():
        yield Difference(f"missing {key[0]}", str(honest.rows[key]))
    for key, row in state.rows.items():
        if key not in honest.rows:
            yield Difference(f"extra {key[0]}", str(row))
            continue
        for column, value in row.items():
            if value != (wanted := honest.rows[key].get(column)):
                detail = f"{key[1:]} has {value!r}, and in the honest run {wanted!r}"
                yield Difference(f"{key[0]}.{column}", detail, value)
