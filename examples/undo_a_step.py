"""Record an agent that deletes a file by mistake, and take that step back.

It works in the folder that you name, which it creates: python undo_a_step.py /tmp/korg-example
"""

import sys
from pathlib import Path

import korg

if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
    sys.exit("Name a folder that does not exist yet.")
folder = Path(sys.argv[1])
folder.mkdir(parents=True)
notes = folder / "notes.txt"
notes.write_text("Do not lose this.\n")

with korg.open_project(folder) as project:
    with project.session("agent:example@1.0") as session:
        session.prompt("Add a README, then tidy up.")

        # Here your agent would ask its model, and tell korg with `session.model_turn`.
        with session.step("write_file", {"path": "README.md"}) as step:
            step.result = {"characters": (folder / "README.md").write_text("# Example\n")}

        with session.step("tidy", {"pattern": "*.txt"}) as tidy:
            notes.unlink()

    for event in project.events(session=session.name):
        print(event.seq, event.tool, *(f"{c.status} {c.path}" for c in event.changes))

    print("restored:", *project.rewind(tidy.seq, before=True).paths)
    print("notes.txt:", notes.read_text().strip())
    print("valid:", project.verify().valid)
