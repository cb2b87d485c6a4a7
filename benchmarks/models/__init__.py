"""Times `tn.ops` on shapes from published models, beside the fastest of torch's back ends."""
