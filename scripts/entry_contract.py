"""An import-linter contract: code outside a subpackage imports only its `__init__.py`."""

from importlinter import Contract, ContractCheck, fields, output


class EntryModules(Contract):
    containers = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        breaches = []
        for container in self.containers:
            for package in graph.find_children(container):
                inside = graph.find_descendants(package)
                for module in inside:
                    outsiders = graph.find_modules_that_directly_import(module) - inside - {package}
                    breaches += [f"{name} imports {module}, not {package}" for name in outsiders]
        return ContractCheck(kept=not breaches, metadata={"breaches": sorted(breaches)})

    def render_broken_contract(self, check):
        for breach in check.metadata["breaches"]:
            output.print_error(breach)
