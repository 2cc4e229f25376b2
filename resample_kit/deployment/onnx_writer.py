"""Translation of a `ModelGraph` to an ONNX model."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from resample_kit.deployment.expressions import (
    Expression,
    LookupTable,
    ModelGraph,
    TreeNodes,
    make_unused_prefix,
    sort_expressions,
)
from resample_kit.exceptions import InputError

# The earliest versions in which LabelEncoder accepts float64, so that older runtimes work too.
ML_DOMAIN = "ai.onnx.ml"
OPSET_VERSIONS = {"": 20, ML_DOMAIN: 4}
IR_VERSION = 9
LABEL_OUTPUT, PROBABILITY_OUTPUT = "label", "probabilities"
BATCH_DIMENSION = "N"


def write_onnx(graph: ModelGraph) -> bytes:
    """Return the serialized model, with an (N, 1) input per column."""
    for expression in graph.inputs:
        if expression.data in ("", LABEL_OUTPUT, PROBABILITY_OUTPUT):
            raise InputError(
                f"Cannot export to ONNX, which reserves the name of column {expression.data!r}. "
                "Rename the column and tune again."
            )
    writer = _NodeWriter(graph)
    names: dict[Expression, str] = {}
    for expression in sort_expressions([graph.class_index, *graph.probabilities]):
        operands = [names[operand] for operand in expression.operands]
        names[expression] = writer.add_expression(expression, operands)

    labels = _convert_labels(graph.classes)
    class_index = writer.add_node("Cast", names[graph.class_index], to=TensorProto.INT64)
    class_index = writer.add_node("Squeeze", class_index, writer.add_constant(np.array([1])))
    probabilities = [names[probability] for probability in graph.probabilities]
    writer.nodes += [
        helper.make_node("Gather", [writer.add_constant(labels), class_index], [LABEL_OUTPUT]),
        helper.make_node("Concat", probabilities, [PROBABILITY_OUTPUT], axis=1),
    ]
    inputs = [
        _declare_tensor(expression.data, object if expression.operator == "string" else float, 1)
        for expression in graph.inputs
    ]
    outputs = [
        _declare_tensor(LABEL_OUTPUT, labels.dtype),
        _declare_tensor(PROBABILITY_OUTPUT, float, len(labels)),
    ]
    model = helper.make_model(
        helper.make_graph(writer.nodes, "model", inputs, outputs, writer.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSET_VERSIONS.items()],
        ir_version=IR_VERSION,
        producer_name="resample-kit",
    )
    helper.set_model_props(model, {f"class_{code}": str(name) for code, name in enumerate(labels)})
    return model.SerializeToString()


def _declare_tensor(name: str, dtype: Any, *shape: int) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, [BATCH_DIMENSION, *shape])


def _convert_labels(classes: np.ndarray) -> np.ndarray:
    """Return `classes` as Booleans, int64, float64 or strings."""
    labels = np.array(classes.tolist())
    is_numeric = labels.dtype.kind in "bif"
    return labels if is_numeric else np.array([str(label) for label in classes], dtype=object)


class _NodeWriter:
    """Accumulates nodes and constants. Each `add_` method returns the name of the new value."""

    def __init__(self, graph: ModelGraph) -> None:
        self.categories = graph.categories
        self.prefix = make_unused_prefix(expression.data for expression in graph.inputs)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(self, operator: str, *operands: str, **attributes: Any) -> str:
        name = f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, operands, [name], **attributes))
        return name

    def add_constant(self, value: np.ndarray | float) -> str:
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add_expression(self, expression: Expression, operands: list[str]) -> str:
        match expression.operator:
            case "string" | "number" | "date":
                return expression.data
            case "constant":
                return self.add_constant(expression.data)
            case "category":
                table = self.categories[expression]
                keys = np.array(list(table.values_by_key), dtype=object)
                # LabelEncoder does not map strings to float64, so it returns an index.
                values = np.array([*table.values_by_key.values(), table.default])
                index = self._add_label_encoder(operands[0], keys, np.arange(len(keys)), -1)
                return self.add_node("Gather", self.add_constant(values), index)
            case "lookup":
                return self._add_lookup(operands[0], expression.data)
            case "interpolate":
                return self._add_interpolation(operands[0], *expression.data)
            case "float32":
                rounded = self.add_node("Cast", *operands, to=TensorProto.FLOAT)
                # Otherwise a graph optimizer may remove the two casts as redundant.
                rounded = self.add_node("Sum", rounded, self.add_constant(np.zeros(1, np.float32)))
                return self.add_node("Cast", rounded, to=TensorProto.DOUBLE)
            case "stack":
                return self.add_node("Concat", *operands, axis=1)
            case "columns":
                indices = self.add_constant(expression.data)
                return self.add_node("Gather", *operands, indices, axis=1)
            case "take":
                indices = self.add_node("Cast", operands[1], to=TensorProto.INT64)
                return self.add_node("Gather", operands[0], indices)
            case "trees":
                return self._add_trees(operands[0], expression.data)
            case operator:
                return self.add_node(operator, *operands)

    def _add_label_encoder(
        self, key: str, keys: np.ndarray, values: np.ndarray, default: float
    ) -> str:
        return self.add_node(
            "LabelEncoder",
            key,
            domain=ML_DOMAIN,
            keys_tensor=numpy_helper.from_array(keys),
            values_tensor=numpy_helper.from_array(values),
            default_tensor=numpy_helper.from_array(np.array([default], values.dtype)),
        )

    def _add_lookup(self, key: str, table: LookupTable) -> str:
        value = self.add_constant(table.default)
        if table.values_by_key:
            keys, values = np.array(list(table.values_by_key.items())).T
            value = self._add_label_encoder(key, keys, values, table.default)
        is_missing = self.add_node("IsNaN", key)
        return self.add_node("Where", is_missing, self.add_constant(table.missing_value), value)

    def _add_interpolation(self, value: str, knots: np.ndarray, knot_values: np.ndarray) -> str:
        """Sum the increment of each segment, times the fraction of the segment below `value`."""
        offsets = self.add_node("Sub", value, self.add_constant(knots[:-1]))
        fractions = self.add_node("Div", offsets, self.add_constant(np.diff(knots)))
        fractions = self.add_node("Clip", fractions, *map(self.add_constant, (0.0, 1.0)))
        total = self.add_node("MatMul", fractions, self.add_constant(np.diff(knot_values)[:, None]))
        return self.add_node("Add", total, self.add_constant(knot_values[0]))

    def _add_trees(self, matrix: str, nodes: TreeNodes) -> str:
        is_leaf = nodes.columns < 0
        root_indices = nodes.tree_indices.searchsorted(nodes.tree_indices)
        node_ids = np.arange(len(is_leaf)) - root_indices
        is_stored = nodes.leaf_values != 0
        is_stored[:, 0] = True  # every leaf needs an entry
        leaf_indices, output_indices = np.nonzero(is_stored & is_leaf[:, None])
        modes = np.where(is_leaf, "LEAF", np.where(nodes.is_equality, "BRANCH_EQ", "BRANCH_LEQ"))
        integer_attributes = {
            "nodes_treeids": nodes.tree_indices,
            "nodes_nodeids": node_ids,
            "nodes_featureids": nodes.columns.clip(0),
            "nodes_missing_value_tracks_true": nodes.is_true_if_missing & ~is_leaf,
            "nodes_truenodeids": np.where(is_leaf, 0, nodes.true_children - root_indices),
            "nodes_falsenodeids": np.where(is_leaf, 0, nodes.false_children - root_indices),
            "target_treeids": nodes.tree_indices[leaf_indices],
            "target_nodeids": node_ids[leaf_indices],
            "target_ids": output_indices,
        }
        weights = nodes.leaf_values[leaf_indices, output_indices]
        totals = self.add_node(
            "TreeEnsembleRegressor",
            matrix,
            domain=ML_DOMAIN,
            n_targets=nodes.leaf_values.shape[1],
            nodes_modes=modes.tolist(),
            nodes_values_as_tensor=numpy_helper.from_array(nodes.thresholds.astype(float)),
            target_weights_as_tensor=numpy_helper.from_array(weights.astype(float)),
            **{name: values.astype(int).tolist() for name, values in integer_attributes.items()},
        )
        return self.add_node("Cast", totals, to=TensorProto.DOUBLE)
