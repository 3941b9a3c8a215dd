from dataclasses import replace

import numpy as np

from cutline.captioners.meacap.concepts import ConceptFinder, merge_nodes
from cutline.configs.meacap import ConceptSettings
from cutline.language.graphs import read_graph
from cutline.language.parsers import Parser
from cutline.memory.search import Neighbours
from cutline.vectors import normalise

GRAPHS = {
    "on the grass a brown dog runs": "(dog, run on, grass), (dog, is, brown)",
    "on the grass a brown dog has a ball": "(dog, on, grass), (dog, have, ball), (dog, is, brown)",
    "on the grass is a brown puppy": "(puppy, on, grass), (puppy, is, brown)",
    "a dog by a fence on the grass": "(dog, by, fence)",
    "so nice": "",
}
AXES = {"dog": 0, "puppy": 0, "grass": 1, "ball": 2, "fence": 3}
PLAIN = ConceptSettings(temperature=None, min_share=0.5, retrieved=9)


def concepts(texts=tuple(GRAPHS), **changes):
    parser = Parser(lambda batch: [read_graph(GRAPHS[text]) for text in batch], 8)
    finder = ConceptFinder(
        replace(PLAIN, **changes),
        parser,
        lambda nodes: np.eye(4)[[AXES[node] for node in nodes]],
        lambda nodes: np.array([[float(node == "puppy")] for node in nodes]),
    )
    count = len(texts)
    cosines = np.linspace(0.3, 0.1, count)
    found = Neighbours(list(texts), cosines, np.zeros(count, bool), np.ones((count, 1)), [])
    return finder.find(np.ones((1, 1)), [found])[0].phrases


def test_frequent_nodes_are_kept_with_their_attribute_in_the_order_of_the_text():
    assert concepts() == ("grass", "brown dog")


def test_relations_put_the_subject_first():
    assert concepts(order="relations", attributes=False) == ("dog", "grass")


def test_equation_4_names_a_cluster_by_the_node_nearest_the_image():
    assert concepts(representative="image", attributes=False) == ("grass", "puppy")


def test_counting_words_finds_what_the_parser_missed():
    assert concepts(min_count=4) == ("dog",)
    assert concepts(min_count=4, frequency="text") == ("grass", "dog")


def test_a_temperature_lets_the_nearest_sentence_outvote_the_others():
    assert "fence" in concepts(list(GRAPHS)[3::-1], temperature=0.01)


def test_the_most_frequent_node_stands_in_when_none_is_frequent_enough():
    assert concepts(min_share=1) == ("dog",)
    assert concepts(["so nice"]) == concepts(enabled=False) == ()


def test_only_linked_clustering_follows_a_chain_of_similar_nodes():
    vectors = normalise(np.array([[1, 0], [1, 1], [0, 1]]))
    assert merge_nodes("abc", vectors, 0.6, linked=True) == [["a", "b", "c"]]
    assert merge_nodes("abc", vectors, 0.6, linked=False) == [["a", "b"], ["c"]]
