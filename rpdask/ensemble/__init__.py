"""The statistics: projections, base learners, blocks and voting, on plain arrays."""
