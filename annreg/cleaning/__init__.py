"""From the kernel posterior to a calibrated verdict on each label."""
