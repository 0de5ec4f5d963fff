"""The catalog of similarity indices, for `similarity`, `evaluate`, `metrics` and the API."""

import math
from collections.abc import Callable, Iterable, Mapping

import attrs

from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.similarity import formulas, neighborhood_indices, paths, recent, social, walks
from rpdlc.domain.similarity.inverse import MAX_OPERATIONS
from rpdlc.domain.similarity.neighborhood_indices import Measure, build_normalized_measure


@attrs.frozen
class SimilarityIndex:
    """A similarity index: its user-facing description, its parameters and its implementation."""

    name: str
    family: str
    title: str
    formula: str
    """Γ(x) is the set of x's neighbors, k(x) its degree, A the adjacency matrix, n its size."""
    source: str
    """The citation."""
    prepare: Callable[..., Measure] = attrs.field(repr=False)
    """Takes a graph, and `parameters` as keywords, and returns the index on that graph."""
    parameters: Mapping[str, float | None] = attrs.Factory(dict)
    """The value of each parameter. None means that it is derived from the graph."""
    is_lower_better: bool = False
    unreachable: str = "0"
    """The value for a pair with no path between its endpoints, as text for the user."""
    max_hops: int | None = None
    """If set, a source's top targets are within this many hops. 0: only the target matters."""
    limit: str = ""
    """Any size limit or requirement on the graph, as text for the user."""
    reads_signs: bool = False
    """Whether the formula uses negative edges."""

    def build_measure(self, graph: Graph) -> Measure:
        """Return the index on `graph`. A negative edge is no adjacency, unless `reads_signs`."""
        return self.build_raw_measure(graph if self.reads_signs else graph.positive_subgraph)

    def build_raw_measure(self, graph: Graph) -> Measure:
        """Return the index on all edges of any sign, as stored `paper` versions read it."""
        return self.prepare(graph, **self.parameters)


def _define_common_neighbor_index(
    name: str,
    title: str,
    formula: str,
    source: str,
    prepare: Callable[..., Measure],
    **parameters: float,
) -> SimilarityIndex:
    """Return an index that is 0 for every pair without a common neighbor."""
    return SimilarityIndex(
        name, "neighbours", title, formula, source, prepare, parameters, max_hops=2
    )


_ZHOU_2009 = "Zhou, Lü and Zhang 2009"
_SOLVER_LIMIT = f"distinct nodes asked about × (2 × links + nodes) ≤ {MAX_OPERATIONS:,} a batch"

_ALL_INDICES = (
    _define_common_neighbor_index(
        "cn",
        "Common neighbours",
        "|Γ(x) ∩ Γ(y)|",
        "Newman 2001",
        neighborhood_indices.common_neighbors,
    ),
    _define_common_neighbor_index(
        "jc",
        "Jaccard",
        "cn / |Γ(x) ∪ Γ(y)|",
        "Jaccard 1901",
        build_normalized_measure(formulas.jaccard),
    ),
    _define_common_neighbor_index(
        "si",
        "Sørensen",
        "2 cn / (k(x) + k(y))",
        "Sørensen 1948",
        build_normalized_measure(formulas.sorensen),
    ),
    _define_common_neighbor_index(
        "scs",
        "Salton cosine",
        "cn / √(k(x) k(y))",
        "Salton and McGill 1983",
        build_normalized_measure(formulas.salton),
    ),
    _define_common_neighbor_index(
        "hp",
        "Hub promoted",
        "cn / min(k(x), k(y))",
        "Ravasz et al. 2002",
        build_normalized_measure(formulas.hub_promoted),
    ),
    _define_common_neighbor_index(
        "hd",
        "Hub depressed",
        "cn / max(k(x), k(y))",
        _ZHOU_2009,
        build_normalized_measure(formulas.hub_depressed),
    ),
    _define_common_neighbor_index(
        "lhn",
        "Leicht-Holme-Newman",
        "cn / (k(x) k(y))",
        "Leicht, Holme and Newman 2006",
        build_normalized_measure(formulas.leicht_holme_newman),
    ),
    _define_common_neighbor_index(
        "pd",
        "Parameter-dependent",
        "cn / (k(x) k(y))^exponent",
        "Zhu et al. 2012",
        build_normalized_measure(formulas.parameter_dependent),
        exponent=0.25,
    ),
    _define_common_neighbor_index(
        "aa",
        "Adamic-Adar",
        "Σ 1 / ln k(z) over mutual z",
        "Adamic and Adar 2003",
        neighborhood_indices.adamic_adar,
    ),
    SimilarityIndex(
        name="pa",
        family="neighbours",
        title="Preferential attachment",
        formula="k(x) k(y)",
        source="Barabási et al. 2002",
        prepare=neighborhood_indices.preferential_attachment,
        unreachable="as usual",
    ),
    _define_common_neighbor_index(
        "ra",
        "Resource allocation",
        "Σ 1 / k(z) over mutual z",
        _ZHOU_2009,
        neighborhood_indices.resource_allocation,
    ),
    SimilarityIndex(
        name="popularity",
        family="neighbours",
        title="Popularity",
        formula="the number of links to y",
        source="a common baseline",
        prepare=neighborhood_indices.popularity,
        unreachable="as usual",
        max_hops=0,
    ),
    SimilarityIndex(
        name="recent",
        family="neighbours",
        title="Recent activity",
        formula="Σ 2^(−age / half_life) over links to y, "
        "where age is the share of links that are newer; "
        "half_life defaults to the one that best foretold the newest tenth",
        source="a common baseline",
        prepare=recent.recent_activity,
        parameters={"half_life": None},
        unreachable="as usual",
        max_hops=0,
        limit="needs times",
    ),
    SimilarityIndex(
        name="follow_back",
        family="neighbours",
        title="Follow back, then RA",
        formula="(1 if y links to x) + ra / (1 + ra)",
        source="a common baseline",
        prepare=neighborhood_indices.follow_back,
        max_hops=2,
    ),
    SimilarityIndex(
        name="lp",
        family="paths",
        title="Local path",
        formula="A² + epsilon A³",
        source="Lü, Jin and Zhou 2009",
        prepare=paths.local_path,
        parameters={"epsilon": 0.001},
    ),
    SimilarityIndex(
        name="katz",
        family="paths",
        title="Katz",
        formula="Σ beta^l A^l over l ≥ 1; beta defaults to half of 1 / A's largest eigenvalue",
        source="Katz 1953",
        prepare=walks.katz,
        parameters={"beta": None},
        limit=_SOLVER_LIMIT,
    ),
    SimilarityIndex(
        name="friendlink",
        family="paths",
        title="FriendLink",
        formula="Σ (paths of l links) / ((l − 1) (n − 2) ... (n − l)) over l = 2 to length",
        source="Papadimitriou et al. 2012",
        prepare=paths.friendlink,
        parameters={"length": 3},
        limit="length ≤ 3",
    ),
    SimilarityIndex(
        name="rss",
        family="paths",
        title="Relation strength",
        formula="Σ Π w(u, v) / Σ w(u, ·) over paths from x to y of up to length links",
        source="Chen et al. 2012",
        prepare=paths.relation_strength,
        parameters={"length": 2},
        limit="length ≤ 3; weights above 0",
    ),
    SimilarityIndex(
        name="l3",
        family="paths",
        title="Three-step paths",
        formula="Σ 1 / √(k(u) k(v)) over walks x, u, v, y",
        source="Kovács et al. 2019",
        prepare=paths.l3,
        max_hops=3,
    ),
    SimilarityIndex(
        name="ht",
        family="walks",
        title="Hitting time",
        formula="expected steps of a random walk from x to y",
        source="Fouss et al. 2007",
        prepare=walks.hitting_time,
        is_lower_better=True,
        unreachable="inf",
        limit=_SOLVER_LIMIT,
    ),
    SimilarityIndex(
        name="act",
        family="walks",
        title="Average commute time",
        formula="ht(x, y) + ht(y, x)",
        source="Liu and Lü 2010",
        prepare=walks.commute_time,
        is_lower_better=True,
        unreachable="inf",
        limit=_SOLVER_LIMIT,
    ),
    SimilarityIndex(
        name="simrank",
        family="walks",
        title="SimRank",
        formula="decay × the mean of simrank(u, v) over u in Γ(x) and v in Γ(y); 1 if x = y",
        source="Jeh and Widom 2002",
        prepare=walks.simrank,
        parameters={"decay": 0.8},
        limit=f"nodes ≤ {walks.MAX_SIMRANK_NODES:,}",
    ),
    SimilarityIndex(
        name="rwr",
        family="walks",
        title="Random walk with restart",
        formula="q(x, y) + q(y, x), "
        "where q(x, ·) is where a walk that restarts at x spends its time",
        source="Pan et al. 2004",
        prepare=walks.random_walk_with_restart,
        parameters={"restart": 0.15},
        limit=_SOLVER_LIMIT,
    ),
    SimilarityIndex(
        name="weak_ties",
        family="social theory",
        title="Weak ties with degree centrality",
        formula="Σ (k(z) / (n − 1))^beta over mutual z",
        source="after Liu et al. 2013",
        prepare=social.weak_ties,
        parameters={"beta": -0.5},
        max_hops=2,
    ),
    SimilarityIndex(
        name="balance",
        family="social theory",
        title="Structural balance",
        formula="Σ sign w(x, z) × sign w(z, y) over mutual z",
        source="after Cartwright and Harary 1956",
        prepare=social.structural_balance,
        max_hops=2,
        limit="needs weights",
        reads_signs=True,
    ),
    SimilarityIndex(
        name="homophily",
        family="social theory",
        title="Homophily",
        formula="the share of node attributes in which x and y agree",
        source="after McPherson et al. 2001",
        prepare=social.homophily,
        unreachable="as usual",
        limit="needs node attributes",
    ),
)
INDICES = {index.name: index for index in _ALL_INDICES}
"""Every similarity index by name, with its default parameters."""


def get_baseline_names(graph: Graph) -> tuple[str, ...]:
    """Return the names of the indices that are the strongest baselines for `graph`."""
    if graph.times is None:
        return graph.kind.baselines
    return (*graph.kind.baselines, "recent")


def parse_index(specification: str, other_names: Iterable[str] = ()) -> SimilarityIndex:
    """Return the index for a `specification` of the form NAME[:PARAMETER=NUMBER]...

    `other_names` holds the other names that the caller accepts, which the error message lists too.

    >>> parse_index("katz:beta=0.01").parameters
    {'beta': 0.01}
    """
    name, _, assignments = specification.lower().strip().partition(":")
    if name == "pnc":
        raise InputError("there is no PNC: the paper cites it, but gives no formula")
    if name not in INDICES:
        choices = ", ".join([*other_names, *INDICES])
        raise InputError(f"no index is called {name!r}: choose from {choices}")
    parameters = dict(INDICES[name].parameters)
    for assignment in filter(None, assignments.split(":")):
        parameter, _, value_text = assignment.partition("=")
        try:
            value = float(value_text)
        except ValueError:
            value = math.nan
        if parameter not in parameters or not math.isfinite(value):
            usage = " and ".join(f"{name}:{valid_name}=NUMBER" for valid_name in parameters)
            raise InputError(
                f"cannot read {specification!r}: {name} takes {usage or 'no parameters'}"
            )
        parameters[parameter] = value
    return attrs.evolve(INDICES[name], parameters=parameters)
