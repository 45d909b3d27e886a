/* Makes the demo's inputs: a picture of a Julia set among stars, and models of rock and bone.
 * Usage: gridwave-scene PICTURE VELOCITY SKULL DENSITY */
#include "gridwave/io.h"

#include <complex.h>
#include <math.h>

enum {
    HEIGHT = 720,
    WIDTH = 1080,
    MOST_TURNS = 300,
    DEPTH_NODES = 300,
    WIDTH_NODES = 600,
    SKULL_NODES = 321
};

static uint8_t picture[HEIGHT][WIDTH][3];
static float velocity[DEPTH_NODES][WIDTH_NODES];
static float skull[SKULL_NODES][SKULL_NODES], density[SKULL_NODES][SKULL_NODES];

/* 0 far from the set to 1 on it: the turns that the point takes to escape, made continuous. */
static double nearness(double y, double x) {
    double complex z = (x - WIDTH / 2.0 + (y - HEIGHT / 2.0) * I) * 3.1 / WIDTH;
    int turns = 0;
    while (turns < MOST_TURNS && creal(z) * creal(z) + cimag(z) * cimag(z) < 1e4) {
        z = z * z + (-0.7269 + 0.1889 * I) * 1.012;
        turns++;
    }
    if (turns == MOST_TURNS)
        return 1;
    return fmin(log1p(fmax(turns - log2(log(cabs(z))), 0) / 8) / log1p(MOST_TURNS / 8.0), 1);
}

/* Night blue through teal and amber to white. */
static double shade(double level, int channel) {
    static const double stops[][3] = {{2, 3, 16},     {10, 24, 70},    {10, 130, 160},
                                      {250, 170, 50}, {255, 245, 220}, {255, 255, 255}};
    const double place = 4 * level, share = place - floor(place);
    return (1 - share) * stops[(int)place][channel] + share * stops[(int)place + 1][channel];
}

static void draw_picture(void) {
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            const double levels[] = {nearness(y - 0.25, x - 0.25), nearness(y + 0.25, x + 0.25)};
            for (int channel = 0; channel < 3; channel++)
                picture[y][x][channel] =
                    (uint8_t)((shade(levels[0], channel) + shade(levels[1], channel)) / 2);
        }
    }
    for (int star = 1; star <= 90; star++) { /* scattered by two irrational strides */
        const int y = (int)(fmod(star * star * M_SQRT2, 1) * (HEIGHT - 3));
        const int x = (int)(fmod(star * M_E, 1) * (WIDTH - 3));
        for (int i = 0; i < 27; i++)
            picture[y + i / 9][x + i / 3 % 3][i % 3] = (uint8_t)(255 - star * (i % 3 + 1) % 70);
    }
}

/* Metres per second: water, folded layers that get faster with depth, and a dome of salt. */
static void draw_velocity(void) {
    for (int z = 0; z < DEPTH_NODES; z++) {
        for (int x = 0; x < WIDTH_NODES; x++) {
            const double layer = floor((z + 14 * sin(x / 55.0) - x / 25.0) / 60);
            const bool salt = hypot((x - 400) / 75.0, (z - 170) / 45.0) < 1;
            velocity[z][x] = (float)(salt ? 4200 : 1500 + 500 * fmax(layer, 0));
        }
    }
}

/* A curved shell of bone in water, in m/s and kg/m^3. */
static void draw_skull(void) {
    for (int z = 0; z < SKULL_NODES; z++) {
        for (int x = 0; x < SKULL_NODES; x++) {
            const bool bone = fabs(hypot(z - 400, x - 160) - 290) < 13;
            skull[z][x] = bone ? 2800 : 1500;
            density[z][x] = bone ? 1850 : 1000;
        }
    }
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs("Usage: gridwave-scene PICTURE VELOCITY SKULL DENSITY\n", stderr);
        return 2;
    }
    draw_picture();
    draw_velocity();
    draw_skull();
    const int64_t square[] = {SKULL_NODES, SKULL_NODES};
    const gw_image images[] = {
        {gw_view_dense(picture, GW_UINT8, 3, (int64_t[]){HEIGHT, WIDTH, 3}), "YXS", NULL},
        {gw_view_dense(velocity, GW_FLOAT32, 2, (int64_t[]){DEPTH_NODES, WIDTH_NODES}), "??", NULL},
        {gw_view_dense(skull, GW_FLOAT32, 2, square), "??", NULL},
        {gw_view_dense(density, GW_FLOAT32, 2, square), "??", NULL}};
    for (int i = 0; i < argc - 1; i++) {
        if (gw_image_write(argv[1 + i], &images[i], NULL) != GW_OK) {
            fprintf(stderr, "%s\n", gw_last_error());
            return 1;
        }
    }
    return 0;
}
