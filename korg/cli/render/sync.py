"""Prints what a push sends and a pull brought, and what to type next."""

from rich.filesize import decimal

from korg.cli.output import Console, notice, out
from korg.cli.render.words import show_step
from korg.history.sync import Outgoing, Pulled, Push
from korg.ledger.canonical import Json
from korg.text import count, one_line, some

_NEXT = {
    "check it": "verify --deep --repo {}",
    "read it": "log --repo {}",
    "browse it": "tui --repo {}",
    "try its files": "fork --repo {} ../theirs",
    "take its files": "sync restore {}",
}


def push_json(push: Push) -> Json:
    sending = push.sending or Outgoing()
    return {
        "ref": push.ref,
        "seq": push.head.seq,
        "tip": push.head.entry_hash,
        "first": not push.after,
        "diverged": push.diverged,
        "events": sending.events,
        "snapshots": sending.snapshots,
        "objects": len(sending.objects),
        "blobs": len(sending.blobs),
        "paths": sending.paths,
        "private": sending.private,
        "withheld_paths": _withheld_paths(sending),
        "withheld_blobs": len(sending.withheld_blobs),
        "forgotten_but_sent": sending.forgotten_but_sent,
    }


def show_outgoing(push: Push, where: str, console: Console) -> None:
    sending = push.sending or Outgoing()
    if push.diverged:
        notice(
            "The remote has this ledger with other events, as from a copy of this KORG_HOME, or "
            "has it damaged. That stays, and this history goes beside it."
        )
    console.print(f"This will leave the machine for {where}, unencrypted:", style="bold")
    lines = [
        f"{count(sending.events, 'event')} and {count(len(sending.blobs), 'blob')}: prompts, "
        "replies, commands and their output, less the secrets that korg recognised",
        f"{count(sending.snapshots, 'snapshot')}, abandoned ones too, with every version of "
        f"{count(len(sending.paths), 'file')}{': ' * bool(sending.paths)}{some(sending.paths, 10)}",
        "the names of ignored files and of git branches",
        f"{decimal(sending.size)} in all, before compression",
    ]
    for line in lines:
        console.print(f"  {line}")
    if sending.private:
        console.print(f"Private files stay here: {some(sending.private, 10)}")
    _show_withheld(sending)


def show_pushed(push: Push, where: str, size: int, typed: str) -> None:
    sending = push.sending or Outgoing()
    if push.after:
        _show_withheld(sending)
    done = f"Pushed {count(sending.events, 'event')} to {where} ({decimal(size)})."
    out.show(("✓ ", "green"), done)
    if not push.after:
        show_step("elsewhere", f"korg sync pull {typed}")


def show_pulled(results: list[Pulled], pinned: bool) -> None:
    if not results:
        out.print("The remote has no korg history. `korg sync push REMOTE` sends one.")
    for each in results:
        name, events = one_line(each.name or each.ref), count(each.events, "event")
        if each.state == "refused":
            out.show(("✗ ", "red"), (name, "bold"), " was refused.")
            kept = " The earlier pull is kept." if each.name else ""
            out.print(f"  {one_line(each.problem or '', 400)}{kept}")
            if each.hint:
                out.print(f"  {one_line(each.hint)}", style="dim")
        elif each.state == "own":
            out.print(f"  {name}: this machine's own, {events}", style="dim")
        else:
            news = f"{each.new_events:,} new" if each.new_events else "nothing new"
            out.show(("✓ ", "green"), (name, "bold"), f": {events}, {news}")
        for signer in each.signers if each.state == "new" else ():
            out.print(f"  signed by {signer}{' (pinned)' * pinned}")
    if not pinned and any(each.state == "new" for each in results):
        out.print("  Anyone can make a key: compare with its owner's `korg seal key`.", style="dim")
    usable = [each for each in results if each.state not in ("own", "refused")]
    if usable:
        out.print()
        busiest = max(usable, key=lambda each: each.new_events)
        for purpose, words in _NEXT.items():
            show_step(purpose, f"korg {words.format(busiest.name)}")


def _withheld_paths(sending: Outgoing) -> list[str]:
    return sorted(set(sending.withheld_files.values()))


def _show_withheld(sending: Outgoing) -> None:
    why = "Withheld, as private or forgotten:"
    if paths := _withheld_paths(sending):
        notice(f"{why} {count(len(sending.withheld_files), 'version')} of {some(paths, 10)}")
    if seqs := sorted(set(sending.withheld_blobs.values())):
        blobs = count(len(sending.withheld_blobs), "text")
        notice(f"{why} {blobs} of event{'s' * (len(seqs) > 1)} {some([str(seq) for seq in seqs])}")
    if sent := sending.forgotten_but_sent:
        what = count(sent, "forgotten file version or text", "forgotten file versions or texts")
        notice(f"The remote still has {what} from an earlier push. Replace any secret in them.")
