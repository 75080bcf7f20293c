"""R's boot: the ordinary bootstrap and its intervals."""

from pyrandomforest.companions.boot.drawing import plot_boot
from pyrandomforest.companions.boot.intervals import BootIntervals, boot_ci
from pyrandomforest.companions.boot.replicates import Boot, boot

__all__ = ["Boot", "BootIntervals", "boot", "boot_ci", "plot_boot"]
