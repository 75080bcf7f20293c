"""Argument checks, messages, threads, memory, progress and the kernel decorators."""
