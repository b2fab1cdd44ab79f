import pytest
import torch
import transformers

SAM = "facebook/sam2.1-hiera-tiny"


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    # Grounding DINO finds its phrases by BERT's own token numbers.
    words = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 200: "car", 201: "sky", 1012: "."}
    tokenizer = transformers.BertTokenizer(vocab={words.get(index, f"[unused{index}]"): index for index in range(1030)})
    resizer = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 96, "longest_edge": 192})
    transformers.GroundingDinoProcessor(resizer, tokenizer).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4]),
        text_config={
            "vocab_size": 1030,
            "hidden_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "intermediate_size": 8,
        },
        num_queries=3,
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
    )
    transformers.GroundingDinoForObjectDetection(config).save_pretrained(folder)
    return folder
