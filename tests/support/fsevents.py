"""Stands in for watchdog's `_watchdog_fsevents` on Linux, with real events from inotify.

Like FSEvents, it reports whole trees from another thread, merges the flags of one path, keeps no
order within a batch, says nothing of what a moved folder holds, and reports a write at its close.
"""

import os
import random
import select
import time
from contextlib import suppress

from inotify_simple import INotify, flags

MUST_SCAN, ROOT_CHANGED = 0x1, 0x20
FLAGS = {
    flags.CREATE: 0x100,
    flags.DELETE: 0x200,
    flags.ATTRIB: 0x400,
    flags.MOVED_FROM: 0x800,
    flags.MOVED_TO: 0x800,
    flags.CLOSE_WRITE: 0x1000,
}
GONE = flags.MOVE_SELF | flags.DELETE_SELF


class Stream:
    def __init__(self, paths, latency):
        self.roots, self.latency, self.folders = paths, latency, {}
        self.inotify, self.stopping = INotify(), os.eventfd(0)

    def run(self, callback, started):
        for root in self.roots:
            self.enter(root)
        started()
        dice = random.Random(0)
        with self.inotify, open(self.stopping):
            while self.stopping not in select.select([self.inotify, self.stopping], [], [])[0]:
                time.sleep(self.latency)
                batch = {}
                for event in self.inotify.read(timeout=0):
                    for path, flag in self.translate(event):
                        batch[path] = batch.get(path, 0) | flag
                paths = dice.sample(list(batch), len(batch))
                callback(paths, [None] * len(paths), [batch[p] for p in paths], [0] * len(paths))

    def stop(self):
        os.eventfd_write(self.stopping, 1)

    def enter(self, folder):
        """Watches a tree, and returns what is in it."""
        found = []
        with suppress(OSError):
            mask = sum(FLAGS) | GONE | flags.ONLYDIR | flags.DONT_FOLLOW
            self.folders[self.inotify.add_watch(folder, mask)] = folder
            for name in os.listdir(folder):
                found += [f"{folder}/{name}", *self.enter(f"{folder}/{name}")]
        return found

    def translate(self, event):
        if event.mask & flags.Q_OVERFLOW:
            for root in self.roots:
                self.enter(root)
                yield root, MUST_SCAN
        elif folder := self.folders.get(event.wd):
            path = f"{folder}/{event.name}".removesuffix("/")
            if event.mask & GONE and path in self.roots:
                yield path, ROOT_CHANGED
            yield from ((path, flag) for mask, flag in FLAGS.items() if event.mask & mask)
            if event.mask & flags.ISDIR and event.mask & flags.MOVED_FROM:
                inside = f"{path}/"
                self.folders = {
                    watch: at
                    for watch, at in self.folders.items()
                    if not f"{at}/".startswith(inside)
                }
            elif event.mask & flags.ISDIR and event.mask & flags.CREATE:
                yield from ((each, FLAGS[flags.CREATE]) for each in self.enter(path))
            elif event.mask & flags.ISDIR:
                self.enter(path)
