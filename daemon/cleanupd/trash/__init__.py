"""The trash on disk: `<common git dir>/cleanupd/`, where status, clean and gc do not reach."""
