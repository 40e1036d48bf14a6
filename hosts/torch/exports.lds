{ global: pf_torch_*; local: *; };
