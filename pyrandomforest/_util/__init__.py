"""Argument checks, messages, threads, memory, progress and the kernel decorators."""

VERSION = "0.3.0"
