"""Seed single bugs into copies of standard-library modules, and let the repair search at them.

    python -m benchmarks.repair_search [--bugs N] [--seed N] [--budget N] [--rank-only] [MODULE...]

All the modules make up one project. The check is the broken module's own CPython test file, and
the task names nothing. Needs a Python that ships its `test` package.
"""

import argparse
import ast
import random
import shutil
import statistics
import sys
import sysconfig
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from korg.runtime.repair.ranking import candidates
from korg.runtime.repair.search import search_repair
from tests.support.sessions import PlainSession, files_of, toolbox

MODULES = ["configparser", "getopt", "optparse", "plistlib", "quopri", "wave"]
KINDS = ["operator", "comparison", "off-by-one", "swap", "name", "negation"]
TASK = "Fix the failing tests"
CHECK_SECONDS = 10
OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.FloorDiv: ast.Mult}
COMPARISONS = {
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.Is: [ast.IsNot],
}


def slips(node, variables):
    """(kind, what `node` becomes). This shares no code with the search."""
    match node:
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            yield "operator", ast.BinOp(left, OPERATORS[type(op)](), right)
            yield "swap", ast.BinOp(right, op, left)
            if isinstance(right, ast.Constant) and right.value == 1:
                yield "off-by-one", left
        case ast.AugAssign(target, op, value) if type(op) in OPERATORS:
            yield "operator", ast.AugAssign(target, OPERATORS[type(op)](), value)
        case ast.BoolOp(op, [_, _] as values):
            yield "operator", ast.BoolOp(ast.Or() if isinstance(op, ast.And) else ast.And(), values)
        case ast.Compare(left, [op], others):
            for other in COMPARISONS.get(type(op), []):
                yield "comparison", ast.Compare(left, [other()], others)
        case ast.Constant(value) if type(value) is int:
            yield "off-by-one", ast.Constant(value + 1)
        case ast.Call(function, [one, other], keywords):
            yield "swap", ast.Call(function, [other, one], keywords)
        case ast.UnaryOp(ast.Not(), operand):
            yield "negation", operand
        case ast.Name(name, ast.Load()) if name in variables:
            for other in sorted(variables - {name}):
                yield "name", ast.Name(other)


def bugs_in(source):
    """Each one-line bug inside a function, by kind, as (line, the line's new text)."""
    bugs, lines = defaultdict(list), source.split("\n")
    for function in ast.walk(ast.parse(source)):
        if not isinstance(function, ast.FunctionDef):
            continue
        nodes = list(ast.walk(function))
        variables = {n.arg for n in nodes if isinstance(n, ast.arg)} - {"self", "cls"}
        variables |= {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        for node in nodes:
            for kind, wrong in slips(node, variables):
                line = lines[node.lineno - 1]
                if node.lineno == node.end_lineno and line.isascii():
                    new = line[: node.col_offset] + ast.unparse(wrong) + line[node.end_col_offset :]
                    bugs[kind].append((node.lineno, new))
    return bugs


def copy_project(root, modules):
    library = Path(sysconfig.get_path("stdlib"))
    for module in modules:
        shutil.copy(library / f"{module}.py", root)
        shutil.copy(library / "test" / f"test_{module}.py", root)


def seed_bug(file, kind, tools, rng):
    """Break `file` so that the check fails. Returns the check's outcome and its milliseconds."""
    source = file.read_text()
    bugs = bugs_in(source)[kind]
    for line, new in rng.sample(bugs, len(bugs)):
        lines = source.split("\n")
        lines[line - 1] = new
        file.write_text("\n".join(lines))
        started = time.monotonic()
        check = tools.run("check", {}, CHECK_SECONDS * 2)
        if not check.success:
            return check, int((time.monotonic() - started) * 1000)
    file.write_text(source)
    return None


def rank_of_restoration(root, file, original, check, budget):
    """How soon the exact inverse of the bug is proposed. No candidate is run."""
    lines = file.read_text().split("\n")
    broken = {n for n, line in enumerate(original.split("\n"), 1) if line != lines[n - 1]}
    output, hung = check.result["output"], check.result["timed_out"]
    proposed = islice(candidates(TASK, root, files_of(root), output, hung), budget)
    for rank, edit in enumerate(proposed, 1):
        if edit.path == file.name and edit.line in broken:
            edited = [*lines[: edit.line - 1], edit.new, *lines[edit.line :]]
            if same_code("\n".join(edited), original):
                return "restored exactly", rank
    return "not fixed", budget


def same_code(one, other):
    return ast.dump(ast.parse(one)) == ast.dump(ast.parse(other))


def trial(options, module, kind, rng):
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        copy_project(root, options.modules)
        file = root / f"{module}.py"
        original = file.read_text()
        command = f"{sys.executable} -m unittest test_{module}"
        tools = stack.enter_context(toolbox(root, command, CHECK_SECONDS))
        if not tools.run("check", {}, CHECK_SECONDS * 2).success:
            sys.exit(f"The tests of {module} fail before any bug is seeded.")
        if not (seeded := seed_bug(file, kind, tools, rng)):
            return None
        if options.rank_only:
            return rank_of_restoration(root, file, original, seeded[0], options.budget)
        session = PlainSession(tools, steps=options.budget)
        stop = search_repair(TASK, root, files_of(root), *seeded, session)
        if stop.reason != "finished":
            return "not fixed", len(session.used)
        exact = same_code(file.read_text(), original)
        return "restored exactly" if exact else "merely passing", len(session.used)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES)
    parser.add_argument("--bugs", type=int, default=18)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--rank-only", action="store_true", help="rank the edits, run none")
    options = parser.parse_args()
    results = []
    for number in range(options.bugs):
        lap, index = divmod(number, len(options.modules))
        module, kind = options.modules[index], KINDS[(index + lap) % len(KINDS)]
        rng = random.Random(f"{options.seed}/{number}")
        if result := trial(options, module, kind, rng):
            results.append(result)
            print(f"{module:14}{kind:12}{result[0]:18}{result[1]:4} tries", flush=True)
    for verdict, bugs in Counter(verdict for verdict, _ in results).most_common():
        print(f"{verdict}: {bugs} of {len(results)}")
    if tries := [tries for verdict, tries in results if verdict != "not fixed"]:
        print(f"median tries, where fixed: {statistics.median(tries):g}")


if __name__ == "__main__":
    main()
