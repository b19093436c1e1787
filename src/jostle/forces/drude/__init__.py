"""The forces of Drude oscillators: springs, and Thole screening."""
