target_sources(togguf PRIVATE acestep.c advice.c choose.c donor.c importance.c items.c keys.c
                              load_rules.c lookup.c mixes.c outline.c parts.c plan.c remarks.c
                              rotation.c selection.c supplies.c traits.c vocabulary.c wishes.c)
