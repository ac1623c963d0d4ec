"""The SavedModel: what its graph computes, and its folders of versions."""
