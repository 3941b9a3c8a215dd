"""What the report's words mean, for a reader who has not opened the manual."""

EVIDENCE = {
    "Nearest sentences": "From the memory, each with its similarity to the photo (a cosine).",
    "Concepts": "What several of the nearest sentences agree on, which steers the captioner.",
    "Relations": "What the nearest sentences say of each thing. The concepts come from these.",
    "Candidates": "What it chose from, each with the captioner's own score for it.",
}

GALLERY = {
    "Memory": "The written sentences that a captioner searches for those nearest a photo.",
    "Confidence": "From 0 to 1, the estimated chance that a reader would publish the caption. "
    "Not every captioner gives one.",
    "Fit": "The cosine of the photo and the caption, by the image-text encoder. "
    "It needs no references.",
    "Disagreement": "The share of content words that two captions of a photo do not have in "
    "common, over all pairs.",
    "References": "The captions that a data set's annotators wrote, which scores are measured by.",
}

PROGRESS = {
    "photos": "Photos",
    "to_review": "To review",
    "approved": "Approved",
    "edited": "Edited",
    "rejected": "Rejected",
    "by_people": "By people",
    "alt_text_ready": "Alt text ready",
    "alt_text_to_review": "Alt text to review",
}

METRICS = {
    **{
        f"bleu_{n}": f"The share of runs of up to {n} words that are also in a reference."
        for n in (2, 3, 4)
    },
    "bleu_1": "The share of a caption's words that are also in a reference.",
    "meteor": "Words shared with the closest reference, counting stems and synonyms.",
    "rouge_l": "The longest sequence of words shared with a reference.",
    "cider": "Phrases shared with the references, rare ones counting most. It can pass 100.",
    "spice": "Things, attributes and relations shared with the references.",
    "clip_s": "How well caption and photo match, by CLIP.",
    "refclip_s": "How well a caption matches both its photo and a reference, by CLIP.",
    "siglip_s": "How well caption and photo match, by SigLIP.",
    "refsiglip_s": "How well a caption matches both its photo and a reference, by SigLIP.",
    "blip2_s": "How well caption and photo match, by BLIP-2.",
    "graph_f1": "Things, attributes and relations shared with the references, without synonyms.",
    "unsupported_concepts": "The share of things named that are in no reference. Lower is better.",
    "disfluent": "The share of captions that stutter or break off. Lower is better.",
    "length": "The mean number of words in a caption.",
    "vocabulary": "The number of different words in all the captions.",
    "distinct_captions": "Different captions, as a share of all.",
}
