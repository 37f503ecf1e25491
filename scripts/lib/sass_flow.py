"""Follows the branches of one kernel in nvdisasm's listing."""

from __future__ import annotations

import re
from dataclasses import dataclass

LINE = re.compile(
    r"^(?P<label>\S+):$"
    r"|^\s+/\*(?P<address>[0-9a-f]+)\*/\s+(?P<guard>@!?U?P\w+ )?(?P<opcode>[A-Z][\w.]*)(?P<operands>.*)$",
    re.MULTILINE,
)
JUMPS = {"BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU", "CALL"}


@dataclass
class Instruction:
    address: str
    opcode: str
    is_guarded: bool
    operands: str

    @property
    def mnemonic(self) -> str:
        return self.opcode.split(".")[0]

    def falls_through(self) -> bool:
        """A call counts as returning at once, so that RET need not be followed."""
        if self.is_guarded:
            return True
        if self.mnemonic in ("BRA", "JMP"):
            return not self.operands.startswith("`")  # else its first operand is a condition
        return self.mnemonic not in ("EXIT", "RET", "BRX", "BRXU", "JMX", "JMXU")

    def targets(self) -> list[str]:
        if self.mnemonic not in JUMPS and self.opcode != "WARPSYNC.COLLECTIVE":
            return []
        found = re.search(r'BRANCH_TARGETS ([^"]+)"|`\(([^)]+)\)', self.operands)
        if found is None:
            raise ValueError(f"cannot follow {self.opcode} {self.operands} at {self.address}")
        return (found[1] or found[2]).split(",")


class Listing:
    def __init__(self, text: str) -> None:
        self.instructions: list[Instruction] = []
        self.labels: dict[str, int] = {}
        for line in LINE.finditer(text):
            if line["label"]:
                self.labels[line["label"]] = len(self.instructions)
            else:
                self.instructions.append(
                    Instruction(
                        line["address"], line["opcode"], bool(line["guard"]), line["operands"].strip()
                    )
                )

    def reachable_without(self, barrier: str) -> list[Instruction]:
        """What a thread could reach without passing that opcode, if every condition could go either way."""
        reached: set[int] = set()
        pending = [0]
        while pending:
            index = pending.pop()
            if index in reached or index == len(self.instructions):
                continue
            instruction = self.instructions[index]
            if instruction.opcode == barrier and not instruction.is_guarded:
                continue
            reached.add(index)
            pending += self.successors(index)
        return [self.instructions[index] for index in sorted(reached)]

    def distance_to(self, pattern: str) -> int | None:
        """The fewest instructions that a thread could run before one that matches."""
        reached, front, distance = {len(self.instructions)}, {0}, 0
        while front:
            if any(re.match(pattern, self.instructions[index].opcode) for index in front):
                return distance
            reached |= front
            front = {to for index in front for to in self.successors(index)} - reached
            distance += 1
        return None

    def successors(self, index: int) -> list[int]:
        instruction = self.instructions[index]
        targets = [self.labels[target] for target in instruction.targets()]
        return [*targets, index + 1] if instruction.falls_through() else targets

    def stretches(self) -> list[list[Instruction]]:
        """The runs of instructions that no branch enters or leaves."""
        jumps = {index + 1 for index, each in enumerate(self.instructions) if each.mnemonic in JUMPS}
        cuts = sorted({0, len(self.instructions), *self.labels.values(), *jumps})
        return [self.instructions[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]

    def steady_loops(self, pattern: str, rare: str | None = None) -> list[list[Instruction]]:
        """The innermost loops around a matching opcode, each with all its branches, wherever they lie.

        Branches that must pass the opcode `rare` are left out.
        """
        count = len(self.instructions)
        forward = {index: {to for to in self.successors(index) if to < count} for index in range(count)}
        backward: dict[int, set[int]] = {index: set() for index in forward}
        for index, targets in forward.items():
            for target in targets:
                backward[target].add(index)
        marked = {index for index in forward if re.match(pattern, self.instructions[index].opcode)}

        def innermost(region: set[int]) -> list[set[int]]:
            loops = []
            pending = marked & region
            while pending:
                start = min(pending)
                loop = reach(start, forward, region) & reach(start, backward, region)
                pending -= loop | {start}
                if loop:
                    entries = {index for index in loop if not backward[index] <= loop} or {min(loop)}
                    loops += innermost(loop - entries) or [loop]
            return loops

        def usual_part(loop: set[int]) -> set[int]:
            usual = {index for index in loop if self.instructions[index].mnemonic != rare}
            start = min(marked & loop)
            return reach(start, forward, usual) & reach(start, backward, usual) or loop

        loops = map(usual_part, innermost(set(forward)))
        return [[self.instructions[index] for index in sorted(loop)] for loop in loops]


def reach(start: int, edges: dict[int, set[int]], region: set[int]) -> set[int]:
    """What lies one or more steps from `start`, without leaving the region."""
    reached: set[int] = set()
    pending = [start]
    while pending:
        new = (edges[pending.pop()] & region) - reached
        reached |= new
        pending += new
    return reached
