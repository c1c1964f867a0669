"""Runs the agent that resolves the conflicts of one merge."""

from korg.runtime.loop.conversation import Brief
from korg.runtime.loop.fenced import apply_blocks
from korg.runtime.loop.folder import Rejected
from korg.runtime.loop.loop import AgentLoop
from korg.runtime.loop.persona import Persona, load_persona, say
from korg.runtime.loop.replies import parse
from korg.runtime.loop.source import has_conflict, is_resolved
from korg.runtime.protocol.jobs import Integrate
from korg.runtime.protocol.messages import Assignment
from korg.runtime.protocol.session import Session, Stop
from korg.runtime.providers.base import Message, Reply

# How often the model may say that it is done.
TRIES = 3


def resolve(
    job: Integrate, number: int, texts: dict[str, str], assignment: Assignment, session: Session
) -> tuple[Stop, set[str]]:
    """Resolve `texts`, which conflict after part `number`. Also returns the resolved paths."""
    package = job.parts[number].package
    earlier = [say("merged_package", id=p.package.id, task=p.package.task) for p in job.parts]
    marked = [path for path, text in texts.items() if has_conflict(text)]
    notes = [
        say("merging", id=package.id, task=package.task, earlier="\n".join(earlier[:number])),
        say("conflict_markers", paths=", ".join(marked), id=package.id) if marked else "",
        *(say("conflict_unmarked", path=p, id=package.id) for p in texts if p not in marked),
    ]
    files = sorted({*assignment.files, *texts})
    brief = Brief(job.task, files, list(texts), None, notes, plain_request=say("plain_resolve"))
    persona = load_persona(assignment.persona, assignment.settings)
    resolver = _Resolver(persona, brief, session, texts)
    stop = resolver.run()
    return stop, set(texts).difference(resolver.still_open())


class _Resolver(AgentLoop):
    def __init__(
        self, persona: Persona, brief: Brief, session: Session, conflicted: dict[str, str]
    ) -> None:
        super().__init__(persona, brief, session)
        self.conflicted = conflicted
        self.tries = 0

    def conclude(self, reply: Reply) -> Stop | None:
        # Code in the summary of a finished job only illustrates it.
        blocks = parse(reply.text)[1] if self.still_open() else []
        _, notes = apply_blocks(blocks, self.tools, "")
        if not (paths := self.still_open()):
            return Stop("finished")
        self.tries += 1
        if self.tries == TRIES:
            return Stop("gave_up", f"The model left conflicts after {TRIES} tries.")
        note = "\n".join([*notes, say("conflicts_remain", paths=", ".join(paths))])
        if self.conversation.native:
            self.conversation.add(Message("assistant", reply.text or "…"), Message("user", note))
        else:
            self.conversation.open(self.tools.texts(), None, note)
        return None

    def still_open(self) -> list[str]:
        return [path for path in self.conflicted if not self.is_dealt_with(path)]

    def is_dealt_with(self, path: str) -> bool:
        before = self.conflicted[path]
        if path not in self.tools.files:
            # Deleting takes the side that deleted it. With markers, it would drop both sides.
            return not has_conflict(before)
        try:
            text = self.tools.text(path)
        except Rejected:
            return False
        return text != before and is_resolved(before, text)
