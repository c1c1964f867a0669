from korg.agents.setup.edits import Edit, read_text
from korg.agents.setup.protocol import Installed, Setup


class QuillSetup(Setup):
    file = "korg.plugin"

    def install(self, command, receipt):
        return [Edit(self.path, read_text(self.path), command)]

    def remove(self, receipt):
        return [Edit(self.path, read_text(self.path), None)]

    def inspect(self, receipt):
        return Installed({read_text(self.path)} - {None})
