"""The back ends that implement `cot.core.Model`: local weights, a server, or recorded outputs."""
