"""The resident recorder: a process that keeps one project open and watched between hooks."""
