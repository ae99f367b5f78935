"""The guard, its runs and the pipeline that every call passes."""
