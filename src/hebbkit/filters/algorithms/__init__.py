"""The algorithms of `AdaptiveFilter`, and the step control that the automatic ones share."""
