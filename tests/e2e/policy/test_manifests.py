"""Plans for published models' names and shapes, checked against our own list of loader rules."""

import math
import re
from dataclasses import replace

import gguf
import pytest
from planning import DENOISER, plan
from support import Gguf, corpus, report, togguf

import make_checkpoint  # isort: skip

MANIFESTS = corpus("manifests")
INDEX = {
    file.removesuffix(".tsv"): (kind, label)
    for file, kind, label, *_ in (
        line.split("\t") for line in (MANIFESTS / "index.tsv").read_text().splitlines()[1:]
    )
}
QUANTIZED = [
    *("q8_0", "q6_k", "q5_k_m", "q5_k_s", "q5_k", "q5_1", "q5_0", "q4_k_m", "q4_k_s", "q4_k"),
    *("q4_1", "q4_0", "iq4_xs", "iq4_nl", "q3_k_l", "q3_k_m", "q3_k_s", "q3_k", "q2_k"),
]
SIZES = {kind.name: size for kind, size in gguf.GGML_QUANT_SIZES.items()}
FLOATS = {"F32", "F16", "BF16"}

FLUX = "img_in txt_in time_in vector_in guidance_in final_layer"
COSMOS = "x_embedder t_embedder t_embedding_norm final_layer"
LUMINA = "x_embedder t_embedder cap_embedder final_layer context_refiner noise_refiner"
QWEN = "img_in txt_in time_text_embed norm_out proj_out"
QWEN_HAZARDS = r"attn\.to_out\.0|attn\.to_add_out|_mlp\.net\.2"
# By the start of a manifest's name: the modules that are never quantized, the f16 hazards, and the
# layers that are values, fused qkv and down projections.
FAMILIES = {
    "flux1": (FLUX, "", "", r"qkv|linear1", r"linear2|_mlp\.2"),
    "flux2": (
        f"{FLUX} double_stream_modulation_(img|txt) single_stream_modulation",
        *("", "", r"qkv|linear1", r"linear2|_mlp\.2"),
    ),
    "chroma": (f"{FLUX} distilled_guidance_layer", "", "", r"qkv|linear1", r"linear2|_mlp\.2"),
    "hunyuan": (
        f"{FLUX} cond_type_embedding byt5_in vision_in",
        *("", "", r"qkv|linear1", r"linear2|_mlp\.(2|fc2)"),
    ),
    "sd1": ("time_embed label_emb", r"ff\.net\.2", "to_v", "", r"ff\.net\.2"),
    "sdxl": ("time_embed label_emb", r"ff\.net\.2", "to_v", "", r"ff\.net\.2"),
    "sd3": ("x_embedder t_embedder y_embedder context_embedder final_layer", "", "", "qkv", "fc2"),
    "aura": (
        "t_embedder init_x_linear cond_seq_linear modF final_linear",
        "",
        "w[12]v",
        "",
        "c_proj",
    ),
    "hidream": (
        "x_embedder t_embedder p_embedder caption_projection final_layer",
        *("", "to_v(_t)?", "", "w2"),
    ),
    "cosmos": (COSMOS, "", "v_proj", "", r"mlp\.layer2|adaln_modulation_mlp\.2"),
    "anima": (
        rf"{COSMOS} llm_adapter blocks\.0 blocks\.1\.adaln_modulation_\w+",
        *("", "v_proj", "", r"mlp\.layer2|adaln_modulation_mlp\.2"),
    ),
    "ltx": (
        r"(audio_)?(patchify_proj|proj_out|caption_projection) \w*adaln_single .*to_gate_logits",
        *(r"ff\.net\.2", "to_v", "", r"ff\.net\.2"),
    ),
    "wan": (
        "text_embedding time_embedding time_projection img_emb head",
        "",
        r"\.v(_img)?",
        "",
        r"ffn\.2",
    ),
    "lumina": (LUMINA, "", "", "qkv", "w2"),
    "z-image": (LUMINA, r"attention\.(qkv|out)|feed_forward\.w2", "", "qkv", "w2"),
    "qwen-image": (QWEN, QWEN_HAZARDS, "to_v|add_v_proj", "", r"net\.2"),
    "mage": (QWEN, QWEN_HAZARDS, "to_v|add_v_proj", "", r"net\.2"),
    "krea2": ("first last tmlp tproj txtmlp txtfusion", r"attn\.wo", "wv", "", "down"),
    "ernie": (
        "x_embedder text_proj time_embedding adaLN_modulation final_norm final_linear",
        *("", "to_v", "", "linear_fc2"),
    ),
}
# The type of other layers, values, fused qkv and down projections, and how many values get Q5_K.
MIXES = {
    "q2_k": ("Q2_K", "Q3_K", "Q2_K", "Q2_K", 0),
    "q3_k_s": ("Q3_K", "Q3_K", "Q3_K", "Q3_K", 0),
    "q3_k_m": ("Q3_K", "Q4_K", "Q4_K", "Q4_K", 2),
    "q3_k_l": ("Q3_K", "Q5_K", "Q4_K", "Q5_K", 0),
    "q4_k_s": ("Q4_K", "Q4_K", "Q4_K", "Q5_K", 4),
    "q4_k_m": ("Q4_K", "Q6_K", "Q5_K", "Q6_K", 0),
    "q5_k_s": ("Q5_K", "Q5_K", "Q5_K", "Q5_K", 0),
    "q5_k_m": ("Q5_K", "Q6_K", "Q6_K", "Q6_K", 0),
    "q4_0": ("Q4_0", "Q4_0", "Q4_0", "Q4_1", 0),
    "q5_0": ("Q5_0", "Q5_0", "Q5_0", "Q5_1", 0),
}
QWEN_ENDS = {"q4_k_m": "Q5_K", "q5_k_m": "Q6_K"} | dict.fromkeys(
    ["q2_k", "q3_k_s", "q3_k_m", "q3_k_l"], "Q4_K"
)


def bits(kind):
    values, size = SIZES[kind]
    return 8 * size / values


def is_layer(pattern, name):
    return bool(pattern and re.search(rf"({pattern})\.weight$", name))


def family_of(model):
    found = [facts for start, facts in FAMILIES.items() if model.startswith(start)]
    return found[0] if found and INDEX[model][0] != "vae" else ("", "", "", "", "")


def specs_of(model):
    return make_checkpoint.read_manifest(MANIFESTS / f"{model}.tsv")


def sparse(folder, model):
    return make_checkpoint.write_checkpoint(folder / "m.safetensors", specs_of(model), sparse=True)


def check_loads(model, entry):
    name, shape, kind = entry["name"], entry["shape"], entry["type"]
    values, size = SIZES[kind]
    assert len(name) <= 159
    assert (shape or [1])[-1] % values == 0
    assert entry["bytes"] == math.prod(shape) // values * size
    if name == "spiece_model":
        assert kind == "I8"
    elif len(shape) < 2 or "scale_shift_table" in name:
        assert kind == "F32"
    elif len(shape) > 2 or not name.endswith(".weight") or is_layer(r"ff_i\.gate", name):
        assert kind in ("F16", "F32")
    elif "relative_attention_bias" in name or "position_embedding" in name:
        assert kind in FLOATS
    elif re.search("embed_tokens|shared.weight|token_embd|token_embedding", name):
        assert kind in (("F16", "F32") if model.startswith("umt5") else FLOATS | {"Q8_0"})
    hazards = family_of(model)[1] if entry["component"] == "denoiser" else r"DenseReluDense\.wo"
    if is_layer(hazards, name) and kind == "F16":
        assert entry["source"] == "f16"
    if entry["component"] != "denoiser":
        assert bits(kind) >= (16 if INDEX[model][0] != "text-encoder" else 8)


def roles_of(model, entries):
    """For each matrix of the denoiser, None if it is protected, else its column of MIXES."""
    protected, _, *roles = family_of(model)
    protected = re.compile(rf"({protected.replace(' ', '|')})\.|.*ff_i\.gate\.")
    return {
        position: None
        if protected.match(entry["name"].removeprefix(DENOISER))
        else next((i + 1 for i, role in enumerate(roles) if is_layer(role, entry["name"])), 0)
        for position, entry in enumerate(entries)
        if entry["component"] == "denoiser"
        and len(entry["shape"]) == 2
        and entry["name"].endswith(".weight")
    }


def check_mix(model, mix, entries, roles):
    *types, first_values = MIXES.get(mix, (mix.upper(),) * 4 + (0,))
    for position, role in roles.items():
        entry = entries[position]
        if role is None:
            assert entry["type"] in FLOATS or entry["action"] == "repack", entry
            continue
        if "_embeddings_connector." in entry["name"]:
            assert entry["type"] == "Q8_0"
            continue
        expected = types[role]
        if role == 1 and first_values > 0:
            expected, first_values = "Q5_K", first_values - 1
        if model == "qwen-image" and re.match(r"transformer_blocks\.(0|59)\.", entry["name"]):
            expected = max(expected, QWEN_ENDS.get(mix, expected), key=bits)
        if entry["shape"][1] % SIZES[expected][0] == 0:
            assert entry["type"] == expected, (mix, entry)
        else:
            assert bits(expected) <= bits(entry["type"]) <= bits(expected) + 2, (mix, entry)


@pytest.mark.parametrize("model", [model for model in INDEX if model != "acestep-v15"])
def test_every_type_gives_a_plan_that_loads(tmp_path, model):
    source = sparse(tmp_path, model)
    # One run can't take two types that may get the same output name.
    runs = ["auto", "f32", "f16", "bf16", *QUANTIZED]
    if INDEX[model][0] in ("denoiser", "all-in-one"):
        runs = ["auto", ",".join(runs[1:])]
    documents = [report("convert", source, "-n", "-t", types) for types in runs]
    assert {document["architecture"] for document in documents} == {INDEX[model][1]}
    outputs = [output for document in documents for output in document["outputs"]]
    entries = outputs[0]["tensors"]
    for position in range(len(entries)):
        choices = {output["tensors"][position]["type"]: output for output in outputs}
        for output in choices.values():
            check_loads(model, output["tensors"][position])
    roles = roles_of(model, entries)
    for output in outputs[1:]:
        if output["type"] not in FLOATS:
            check_mix(model, output["type"].lower(), output["tensors"], roles)

    components = {entry["component"] for entry in entries} - {"vision-encoder"}
    names = [entry["name"] for entry in entries if entry["component"] == "denoiser"]
    if INDEX[model][0] == "all-in-one":
        assert len(components) > 1 and all(name.startswith(DENOISER) for name in names)
    else:
        assert components == {INDEX[model][0]}
        assert not any(name.startswith(("model.", "net.")) for name in names)
    kept = sum(math.prod(entry["shape"]) for entry in entries)
    dropped = {dropped["name"] for dropped in documents[0]["dropped"]}
    assert kept == sum(
        math.prod(spec.shape)
        for spec in specs_of(model)
        if spec.name not in dropped and not spec.name.endswith(make_checkpoint.SIDECAR_SUFFIXES)
    )


@pytest.mark.parametrize(
    ("diffusers", "reference"),
    [
        ("flux1-dev-diffusers", "flux1-dev"),
        ("sd3.5-medium-diffusers", "sd3.5-medium"),
        ("z-image-diffusers", "z-image"),
    ],
)
def test_a_diffusers_layout_becomes_the_reference_one(tmp_path, diffusers, reference):
    entries = plan(tmp_path, sparse(tmp_path, diffusers)).entries
    assert {name: tuple(entry["shape"]) for name, entry in entries.items()} == {
        spec.name.removeprefix(DENOISER): spec.shape
        for spec in specs_of(reference)
        if not spec.name.startswith("first_stage_model.")
    }


def shrunk(spec):
    """A small version of the tensor, whose row length fits the same block types."""
    if spec.content is not None:
        return spec
    row = spec.shape[-1] if spec.shape else 1
    row = row if row <= 256 else 256 if row % 256 == 0 else 96 if row % 32 == 0 else 70
    outer = tuple(min(extent, 64 if len(spec.shape) == 2 else 2) for extent in spec.shape[:-1])
    if len(spec.shape) == 1:
        row = min(row, 64)
    return replace(spec, shape=(*outer, row)) if spec.shape else spec


@pytest.mark.parametrize(
    "model",
    [
        "flux1-dev-all-in-one",
        "wan2.2-t2v-14b-fp8-scaled",
        "krea2-int8-convrot",
        "hunyuan-video",
        "z-image-diffusers",
        "sd3.5-medium-diffusers",
        "qwen2.5-vl-7b",
        "umt5-xxl",
        "gemma3-12b",
    ],
)
def test_the_dry_run_gives_the_size_and_shapes_of_the_real_file(tmp_path, model):
    specs = [shrunk(spec) for spec in make_checkpoint.cut_to_blocks(specs_of(model), 1)]
    source = make_checkpoint.write_checkpoint(tmp_path / "m.safetensors", specs)
    command = ["convert", source, "-o", tmp_path / "m.gguf", "-t", "q4_k_m"]
    planned = report(*command, "-n")["outputs"][0]
    togguf(*command, "--verify")
    assert (tmp_path / "m.gguf").stat().st_size == planned["bytes"]
    written = Gguf(tmp_path / "m.gguf").tensors
    assert [(name, tensor.type, list(tensor.shape)) for name, tensor in written.items()] == [
        (entry["name"], entry["type"], entry["shape"] or [1]) for entry in planned["tensors"]
    ]
    for tensor in written.values():
        folded = (math.prod(tensor.shape[:-3]), *tensor.shape[-3:])
        assert tensor.stored_shape == (folded if len(tensor.shape) > 4 else tensor.shape)


@pytest.mark.parametrize("model", ["flux1-dev", "wan2.1-t2v-1.3b", "wan2.1-i2v-14b", "qwen-image"])
def test_a_budget_is_used_to_within_2_percent(tmp_path, model):
    source = sparse(tmp_path, model)
    low, high = (plan(tmp_path, source, "-t", mix).output["bytes"] for mix in ("q2_k", "q8_0"))
    for step in range(12):
        budget = low + (high - low) * step // 11
        planned = plan(tmp_path, source, "--max-size", budget)
        assert 0.98 * budget <= planned.output["bytes"] <= budget
        assert len(set(planned.types.values()) - FLOATS) <= 2
