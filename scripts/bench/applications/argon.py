"""Molecular dynamics of a Lennard-Jones fluid, in the scalar loops of a first course."""

import logging
import os

import numpy as np

log = logging.getLogger(__name__)

CUTOFF = 2.5


def lattice(cells, box):
    points = [(i, j, k) for i in range(cells) for j in range(cells) for k in range(cells)]
    return (np.array(points) + 0.5) * box / cells


def forces(position, box):
    n = len(position)
    force = np.zeros_like(position)
    potential = 0.0
    for i in range(n - 1):
        for j in range(i + 1, n):
            dx = position[i, 0] - position[j, 0]
            dy = position[i, 1] - position[j, 1]
            dz = position[i, 2] - position[j, 2]
            dx -= box * round(dx / box)
            dy -= box * round(dy / box)
            dz -= box * round(dz / box)
            r2 = dx * dx + dy * dy + dz * dz
            if r2 < CUTOFF**2:
                inverse6 = 1 / (r2 * r2 * r2)
                magnitude = 48 * inverse6 * (inverse6 - 0.5) / r2
                force[i] += magnitude * np.array([dx, dy, dz])
                force[j] -= magnitude * np.array([dx, dy, dz])
                potential += 4 * inverse6 * (inverse6 - 1)
    return force, potential


def write_frame(file, position, step):
    file.write(f"{len(position)}\nstep {step}\n")
    for x, y, z in position:
        file.write(f"Ar {x:.3f} {y:.3f} {z:.3f}\n")


def main(directory, scale):
    cells, density, temperature, dt, steps = 4, 0.6, 1.2, 0.004, int(150 * scale)
    box = (cells**3 / density) ** (1 / 3)
    position = lattice(cells, box)
    velocity = np.random.default_rng(2).normal(0, temperature**0.5, position.shape)
    velocity -= velocity.mean(axis=0)
    force, potential = forces(position, box)

    record = []
    with open(os.path.join(directory, "trajectory.xyz"), "w") as file:
        for step in range(steps):
            velocity += 0.5 * dt * force
            position = (position + dt * velocity) % box
            force, potential = forces(position, box)
            velocity += 0.5 * dt * force
            kinetic = 0.5 * np.sum(velocity**2)
            velocity *= np.sqrt(1 + 0.01 * (1.5 * len(position) * temperature / kinetic - 1))
            record.append((step * dt, kinetic, potential))
            log.debug("step %d: total energy %.4f", step, kinetic + potential)
            if step % 25 == 0:
                write_frame(file, position, step)

    np.savetxt(os.path.join(directory, "energies.dat"), record, header="time kinetic potential")
    return position, np.array(record)
