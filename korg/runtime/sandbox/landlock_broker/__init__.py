"""The program that runs a command under Landlock.

It starts before each command, so it imports nothing of korg and little of the standard library.
"""
