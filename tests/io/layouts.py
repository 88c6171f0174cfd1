"""Cohorts written as GEO and the GDC lay out their downloads."""

import gzip
import shutil
import uuid

import numpy as np
import pandas as pd

STAR = (
    "gene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\ttpm_unstranded"
    "\tfpkm_unstranded\tfpkm_uq_unstranded"
)


def write_series(path, values, characteristics, titles=None, sources=None, platform="GPL1"):
    """Write samples × probes. Each sample has a list of 'key: value' cells, of any length."""
    ids = [f"GSM{i + 1:06d}" for i in range(len(values))]

    def line(key, cells):
        return "\t".join([key, *(f'"{cell}"' for cell in cells)]) + "\n"

    head = [
        line("!Series_title", ['A "simulated" series, for tests']),
        line("!Series_type", ["Expression profiling by array"]),
        line("!Series_platform_id", [platform]),
        "\n",
        line("!Sample_title", values.index if titles is None else titles),
        line("!Sample_geo_accession", ids),
        line("!Sample_source_name_ch1", sources or ["tumor"] * len(ids)),
        *(
            line("!Sample_characteristics_ch1", row)
            for row in pd.DataFrame(characteristics).fillna("").T.to_numpy()
        ),
        line("!Sample_platform_id", [platform] * len(ids)),
        "!series_matrix_table_begin\n",
        line('"ID_REF"', ids),
    ]
    table = values.T.rename(index='"{}"'.format)
    body = table.to_csv(sep="\t", header=False, na_rep="null", quoting=3, lineterminator="\n")
    text = "".join(head) + body + "!series_matrix_table_end\n"
    path.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())
    return ids


def write_annotation(path, genes):
    """Write a platform's annotation, from a mapping of probe to gene."""
    rows = "".join(f'{probe}\ta 5" title\t{gene}\t\n' for probe, gene in genes.items())
    text = (
        "^Annotation\n!Annotation_platform = GPL1\n#ID = ID from Platform data table\n"
        f"!platform_table_begin\nID\tGene title\tGene symbol\tGene ID\n{rows}!platform_table_end\n"
    )
    path.write_bytes(gzip.compress(text.encode(), 1))


def write_geo(cohort, folder):
    """Write a cohort's expression, clinical columns and endpoints as a series and its annotation.

    Every third gene has two probes, whose mean is its value. A patient's blank characteristics are
    left out, so that the later ones move up, and times are in months. Returns the series' path.
    """
    rna = cohort.views["rna"]
    twice = rna.columns[::3]
    parts = [rna.drop(columns=twice), rna[twice] - 0.25, rna[twice] + 0.25]
    values = pd.concat(parts, axis=1)
    genes = {f"{200000 + i}_at": gene for i, gene in enumerate(values.columns)}
    values.columns = list(genes)
    table = cohort.views["clinical"].rename(columns=lambda name: name.replace("_", " "))
    for name in cohort.endpoints:
        table[f"{name}.delay (months)"] = cohort.outcomes[f"{name}_time"] / 30.4375
        table[f"{name}.event"] = cohort.outcomes[f"{name}_event"].astype("Int64")
    table = table.reindex(rna.index).astype(object)
    cells = [
        [f"patient id: {patient}", *(f"{key}: {value}" for key, value in row.dropna().items())]
        for patient, row in table.iterrows()
    ]
    write_series(path := folder / "GSE1_series_matrix.txt.gz", values, cells)
    write_annotation(folder / "GPL1.annot.gz", genes)
    return path


def star_text(counts):
    summary = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
    lines = ["# gene-model: GENCODE v36", STAR]
    lines += [f"{name}\t\t\t900\t900\t900\t\t\t" for name in summary]
    lines += [
        f"{gene}\tG{gene[-8:-3]}\tprotein_coding\t{n}\t{n // 2}\t{n // 3}"
        f"\t{n / 8:.4f}\t{n / 9:.4f}\t0.5000"
        for gene, n in counts.items()
    ]
    return "\n".join(lines) + "\n"


def htseq_text(counts):
    return "".join(f"{gene}\t{n}\n" for gene, n in [*counts.items(), ("__no_feature", 900)])


def write_cart(folder, counts, cases, kinds, layout="star", packed=False):
    """Write samples × genes as a cart and its sample sheet; return each sample's file."""
    cart, rows, paths = folder / "gdc_download_20250101_000000", [], {}
    for i, (sample, row) in enumerate(counts.iterrows()):
        file_id, name = (str(uuid.UUID(int=2 * i + k)) for k in (0, 1))
        name += (
            ".rna_seq.augmented_star_gene_counts.tsv" if layout == "star" else ".htseq.counts.gz"
        )
        (cart / file_id).mkdir(parents=True)
        row = row.dropna().astype(np.int64)
        paths[sample] = cart / file_id / name
        paths[sample].write_bytes(
            star_text(row).encode()
            if layout == "star"
            else gzip.compress(htseq_text(row).encode(), 1)
        )
        rows.append(
            {"File ID": file_id, "File Name": name, "Case ID": cases[i], "Sample ID": sample}
        )
        if layout == "star":
            normal = "Normal" in kinds[i]
            rows[-1]["Tissue Type"] = "Normal" if normal else "Tumor"
            rows[-1]["Tumor Descriptor"] = "Not Applicable" if normal else kinds[i].split()[0]
        else:
            rows[-1]["Sample Type"] = kinds[i]
    pd.DataFrame(rows).to_csv(folder / "gdc_sample_sheet.2025-01-01.tsv", sep="\t", index=False)
    if packed:
        shutil.make_archive(cart, "gztar", cart)
        shutil.rmtree(cart)
    return paths
