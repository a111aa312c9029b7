"""What all archived lineage teaches: `cleanupd learnings`."""
