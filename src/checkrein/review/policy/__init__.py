"""Reviews of a policy: `lint` reads its rules, and `trial` runs cases against them."""
