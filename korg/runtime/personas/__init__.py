"""Does each persona's job, with a model or without one."""
