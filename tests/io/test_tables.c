/* The ways people save and type number tables: each gives the right values or names its fault. */
#include "scratch.h"

#include <locale.h>
#include <string.h>

typedef struct example {
    const char *text;
    const char *wanted; /* the values, with | between rows, or words of the refusal */
} example;

#define CHECK(examples, ...)                                                                       \
    check(examples, sizeof(examples) / sizeof *(examples),                                         \
          &(gw_table_options){.size = sizeof(gw_table_options), __VA_ARGS__})

static void check(const example *examples, size_t count, const gw_table_options *options) {
    int failures = 0;
    for (const example *each = examples; each < examples + count; each++) {
        char got[1100] = "";
        gw_table table;
        scratch_write("t", each->text);
        const gw_status status = gw_table_read("t", options, &table);
        for (int64_t i = 0; i < table.rows * table.columns; i++)
            (void)snprintf(got + strlen(got), sizeof got - strlen(got), "%s%.10g",
                           i == 0              ? ""
                           : i % table.columns ? " "
                                               : "|",
                           table.values[i]);
        gw_table_free(&table);
        const bool refusal = strspn(each->wanted, "0123456789.-| ") < strlen(each->wanted);
        if (refusal ? status == GW_ERROR_FILE && strncmp(gw_last_error(), "t: ", 3) == 0 &&
                          strstr(gw_last_error(), each->wanted)
                    : strcmp(got, each->wanted) == 0)
            continue;
        print_error("%s\n  gave: %s\n  not:  %s\n", each->text,
                    status == GW_OK ? got : gw_last_error(), each->wanted);
        failures++;
    }
    assert_int_equal(failures, 0);
}

#define SQUARE "1.5 -2|0.25 1000"

static void every_form_gives_the_same_values(void **state) {
    (void)state;
    static const example FORMS[] = {
        {"1.5,-2\n0.25,1000", SQUARE},
        {"\xEF\xBB\xBF"
         "1.5, -2\r\n.25, 1e3\r\n\x1A",
         SQUARE},
        {"1,5;-2\r0,25;1000\r", SQUARE},
        {"1.5;-2;\n0.25;1000;\n;;\n", SQUARE},
        {"1,5\t-2\n0,25\t1000\n", SQUARE},
        {"  1,5   -2\n\n  0,25 1000\n", SQUARE},
        {"1.5 \t-2\n0.25\t\t1.0D+03\n", SQUARE},
        {"\"1,5\",\"-2\"\n\"0,25\",\"1000\"\n", SQUARE},
        {"1.5,-2\n0.25,\"1,000.0\"\n", SQUARE},
        {"1,5;-2\n0,25;1.000,0\n", SQUARE},
        {"1,5;\xE2\x88\x92"
         "2\n0,25;1\xC2\xA0"
         "000\n",
         SQUARE},
        {"\xEF\xBC\x91.5,-2\n1/4,+1000\n", SQUARE},
        {"# 3 4\n% note\n1.5 -2 # first\n// 5 6\n0.25 1000\n", SQUARE},
        {"sep=;\nBlur 2 by 2;\n;\na;b\n1,5;-2\n0,25;1000\n", SQUARE},
        {"CONV NORM\n1.5 -2\n0.25 1000\nMade by a script\n", SQUARE},
        {"Gain,12\nleft,right\n1.5,-2\n0.25,1000\n", SQUARE},
        {"S1 AA 1.5 -2\nS2 AA 0.25 1000\n", SQUARE},
        {"day,a,b,note\n2024-03-01,1.5,-2,\"ok, 3 tries\"\n2024-03-02,0.25,1000,\n", SQUARE},
        {",0,1\n0,1.5,-2\n1,0.25,1000\n", SQUARE},
        {"id,a,b\n7,1.5,-2\n8,0.25,1000\n", SQUARE},
        {"\"V1\" \"V2\"\n\"1\" 1.5 -2\n\"2\" 0.25 1000\n", SQUARE},
        {",,\n,1.5,-2\n,0.25,1000\n", SQUARE},
        {"P1 1.5 -2\nP2 0.25 1000\n", SQUARE},
        {"a,b,\n1.5,-2,\n0.25,1000,\n", SQUARE},
        {"a,b,Unnamed: 2\n1.5,-2,\n0.25,1000,\n", SQUARE},
        {"a\tb\t\n-\t-\t\n1.5\t-2\t\n0.25\t1000\t\n", SQUARE},
        {"1.5,\n2,\n", "1.5|2"},
        {"0,1,2\n-1,0,1\n-2,-1,0\n", "0 1 2|-1 0 1|-2 -1 0"},
        {"1,2\n3,4\n", "1 2|3 4"},
        {"1,200,300\n", "1 200 300"},
        {"0\n0,05\n-1,5\n", "0|0.05|-1.5"},
        {"7", "7"},
    };
    CHECK(FORMS, .columns = 0);
}

static void faults_and_ambiguities_are_named(void **state) {
    (void)state;
    static const example FAULTS[] = {
        {"", "is empty"},
        {"# nothing\nx,y\n", "holds no numbers"},
        {"1,2,3\n4,,6\n", "line 2: cell 2 is empty"},
        {",2,3\n4,5,6\n", "line 1: cell 1 is empty"},
        {"1,,3\n", "line 1: cell 2 is empty"},
        {"1\t2\t3\n4\t\t6\n", "line 2: cell 2 is empty"},
        {"a,b,c\n1,2,\n4,5,\n", "line 2: cell 3 is empty"},
        {"a\n\"\"\n1\n", "line 2: cell 1 is empty"},
        {"1 2 3\n\n4 5\n", "line 3 has 2 cells, but line 1 has 3"},
        {"1,2\n3\n", "line 2 has 1 cell"},
        {"A 1 2\n3 4\n", "line 1: \"A\" is not a number"},
        {"name,a,b\nA,,\nB,1,2\n", "line 2: cell 2 is empty"},
        {"name,a,b\nA,1,2\nB,,\n", "line 3: cell 2 is empty"},
        {"l 2 3\n4 5 6\n", "line 1: \"l\" is not a number"},
        {"1 2 O\n", "\"O\" is not a number"},
        {"1.2.3\n4\n", "line 1: \"1.2.3\""},
        {"O.5\n4\n", "line 1: \"O.5\""},
        {"4\nO.5\n", "line 2: \"O.5\""},
        {"#DIV/0!,2\n3,4\n", "line 1: \"#DIV/0!\""},
        {"10m,2\n20m,4\n", "line 1: \"10m\""},
        {"1 (2)\n3 (4)\n", "line 1: \"(2)\""},
        {"a,b\n1,2\na,b\n3,4\n", "line 3: \"a\""},
        {"A,1,2\nB,3,4\nTotal,4,6\n", "line 3 is a summary"},
        {"1e999 2\n", "beyond float64"},
        {"1,5;2.5\n", "one decimal mark"},
        {"1.500;2\n3;4\n", "line 1: \"1.500\" may have a decimal mark or a thousands mark"},
        {"1\t2\n1,500\t4\n", "line 2: \"1,500\" may have"},
        {"1 500\t2\n3\t4\n", "\"1 500\" may be one number or several"},
        {"0,25\n0,5\n0,25\n", "line 1: \"0,25\" may be two numbers"},
        {"0,1\n0.5,0.5\n", "line 1: 0, 1, ... may be column numbers"},
    };
    CHECK(FAULTS, .columns = 0);
}

static void columns_are_matched_by_name(void **state) {
    (void)state;
    static const example POSITIONS[] = {
        {"1 2\n3 4\n", "1 2|3 4"},
        {"X,Z\n2,1\n4,3\n", "1 2|3 4"},
        {"# x z\n2 1\n4 3\n", "1 2|3 4"},
        {"# x, z\n2 1\n4 3\n", "1 2|3 4"},
        {"#,x,z\n1,2,1\n2,4,3\n", "1 2|3 4"},
        {"x (m)  z [m]\n2 1\n4 3\n", "1 2|3 4"},
        {"x,z\nm,m\n2,1\n4,3\n", "1 2|3 4"},
        {"\"x\n(m)\",\"z\n(m)\"\n2,1\n4,3\n", "1 2|3 4"},
        {"Line 7\nNr;rec_x;Depth (m);gain\n1;2;1;\n2;4;3;n/a\n", "1 2|3 4"},
        {"station dx dz\nA 2 1\nB 4 3\n", "1 2|3 4"},
        {"V1,V2\n1,2\n3,4\n", "1 2|3 4"},
        {"Receiver positions\n1 2\n3 4\n", "1 2|3 4"},
        {"x,y\n1,2\n", "line 1: no column is headed z"},
        {"x,z,z\n1,2,3\n", "more than one column is headed z"},
        {"easting,elevation\n1,2\n", "none of the names"},
        {"# the columns are x and z\n2 1\n", "line 1 names columns"},
        {"x,z\n1,5,2,5\n", "line 1 names columns"},
        {"1 2 3\n", "has 3 numbers, but each row needs 2"},
    };
    CHECK(POSITIONS, .names = "z,x");
}

static void the_column_count_settles_a_lone_comma(void **state) {
    (void)state;
    static const example ONE[] = {{"0,25\n0,5\n0,25\n", "0.25|0.5|0.25"},
                                  {"amplitude\n1,5\n2,5\n", "1.5|2.5"},
                                  {"1,5\n2,5\n", "may be two numbers"},
                                  {"t,value\n0,5\n1,7\n", "each row needs 1"}};
    static const example TWO[] = {{"0,25\n0,5\n", "0 25|0 5"}};
    CHECK(ONE, .columns = 1);
    CHECK(TWO, .columns = 2);
}

static void units_are_converted_or_refused(void **state) {
    (void)state;
    static const example METRES[] = {
        {"x (km),z (km)\n0.5,0.1\n", "100 500"},
        {"X [KM];Depth [ft]\n0,5;100\n", "30.48 500"},
        {"x_km\tz_um\n0.5\t250\n", "0.00025 500"},
        {"xKm,z/mm\n0.5,5\n", "0.005 500"},
        {"x in km,z (\xC2\xB5m)\n0.5,250\n", "0.00025 500"},
        {"x (in),depth (feet below datum)\n100,10\n", "3.048 2.54"},
        {"x (km)  z [m]\n0.5 100\n", "100 500"},
        {"# x (km) z (km)\n0.5 0.1\n", "100 500"},
        {"# z km x km\n0.1 0.5\n", "line 1 names km"},
        {"\"x\n(km)\",\"z\n(m)\"\n0.5,100\n", "100 500"},
        {"x,z\nkm,m\n0.5,100\n", "100 500"},
        {"x z\n(km) (m)\n0.5 100\n", "100 500"},
        {"# x z\n# km m\n0.5 100\n", "100 500"},
        {"km,m\n0.1,500\n", "none of the names"},
        {"id,x,z\n-,km,m\n1,0.5,100\n", "100 500"},
        {"name,x,z\n,km,m\nA,0.5,100\n", "100 500"},
        {"name x z\n km m\nA 0.5 100\n", "100 500"},
        {"x,z,t (ms)\n500,100,3\n", "100 500"},
        {"x (easting),z (depth)\n500,100\n", "100 500"},
        {"x_s,z_s\n500,100\n", "100 500"},
        {"x,z\n-,-\n500,100\n", "100 500"},
        {"name,x,z\n-,,\nA,500,100\n", "100 500"},
        {"x [-] z [-]\n500 100\n", "100 500"},
        {"# Units: km\nx,z\n0.5,0.1\n", "100 500"},
        {"A 3 km line, yyyy-mm-dd, in metres\nx,z\n500,100\n", "100 500"},
        {"# positions in feet\nx,z\n500,100\n", "line 1 names feet"},
        {"x (deg),z (m)\n5,100\n", "column 1 is in \"deg\""},
        {"x (m),z (ms)\n5,100\n", "column 2 is in \"ms\""},
        {"x (chains),z\n5,100\n", "\"chains\""},
        {"x,z\nm,fathom\n5,100\n", "line 2: column 2 is in \"fathom\""},
        {"x (m),z (m)\nkm,km\n5,100\n", "but line 2 has it in km"},
        {"x,z\n500,100\n-,-\n", "line 3: \"-\" is not a number"},
        {"-,-\n500,100\n", "line 1: \"-\" is not a number"},
    };
    static const example SPEEDS[] = {
        {"a (km/s),b (ft/s),c (mm/us)\n1.5,1000,2\n", "1500 304.8 2000"},
        {"# unit: km/s\n1.5 2\n", "1500 2000"},
        {"a (us/ft),b\n1.5,2\n", "\"us\""}};
    static const example PIXELS[] = {{"dy (px),dx (pixels)\n1,2\n", "1 2"},
                                     {"dy (um),dx (um)\n1,2\n", "\"um\""},
                                     {"dy,dx\nnm,nm\n1,2\n", "\"nm\""},
                                     {"Drift in microns\ndy,dx\n1,2\n", "line 1 names microns"}};
    static const example PLAIN[] = {{"a (scaled),m,s\n1,2,3\n", "1 2 3"},
                                    {"# sigma in um\n1,2\n", "1 2"},
                                    {"a (mm),b\n1,2\n", "plain numbers"}};
    static const example UNASKED[] = {{"x (km),z (deg)\n1,2\n", "2 1"}};
    CHECK(METRES, .names = "z,x", .unit = "m");
    CHECK(SPEEDS, .unit = "m/s");
    CHECK(PIXELS, .names = "dy,dx", .unit = "px");
    CHECK(PLAIN, .unit = "");
    CHECK(UNASKED, .names = "z,x");
}

static void a_matrix_may_be_pasted_from_a_program(void **state) {
    (void)state;
    static const example PASTED[] = {
        {"[[ 1.5e+00 -2.0e+00]\n [ 2.5e-01  1.0e+03]]\n", SQUARE},
        {"[[1.5,-2],[0.25,1000]]", SQUARE},
        {"array([[ 1.5 , -2. ],\r\n       [ 0.25, 1000. ]], dtype=float32)\r\n", SQUARE},
        {"k = np.array([\n  [3, -4],  # top [1]\n  [0.5, 2000],\n]) / 2\n", SQUARE},
        {"[[1.5\n  -2]\n [0.25\n  1000]]\n", SQUARE},
        {"[1.5, -2],\n[0.25, 1000]\n", SQUARE},
        {"% blur\nK = [1.5 -2; 0.25 1000];\n", SQUARE},
        {"Blur\n[1.5 -2\n 0.25 1000]\n", SQUARE},
        {"float k[2][2] = {{1.5, -2}, {0.25, 1000}};\n", SQUARE},
        {"[0,25]", "0 25"},
        {"[2024] survey\na,b\n1.5,-2\n0.25,1000\n", SQUARE},
        {"[[1 2 3]\n [4 5]]\n", "line 2 has 2 cells, but line 1 has 3"},
        {"[[1 2 ... 8 9]\n [1 2 ... 8 9]]\n", "\"...\" is not a number"},
        {"[[[1 2]]\n [[3 4]]]\n", "three deep"},
        {"[1,,2]", "a cell is empty"},
        {"[1, 2,\n 3, 4]\n", "line 1 may end a row"},
        {"k = 1/16 * [\n1 2\n3 4\n];\n", "part of a formula"},
        {"[1 2; 3 4]'\n", "part of a formula"},
        {"[[1 2]\n [3 4]\n", "is not a number"},
    };
    CHECK(PASTED, .columns = 0);
}

static void a_series_is_put_in_the_order_of_its_key(void **state) {
    (void)state;
    static const example SERIES[] = {
        {"frame,a,b\n2,0.25,1000\n1,1.5,-2\n", SQUARE},
        {"a,b,Frame no.\n0.25,1000,10\n1.5,-2,0\n", SQUARE},
        {"# frame a b\n2 0.25 1000\n1 1.5 -2\n", SQUARE},
        {",frame,time (s),a,b\n0,2,0.7,0.25,1000\n1,1,0.1,1.5,-2\n", SQUARE},
        {"time;a;b\ns;-;-\n0,7;0,25;1000\n0,1;1,5;-2\n", SQUARE},
        {"image,a,b\nt10.tif,0.25,1000\nt9.tif,1.5,-2\n", SQUARE},
        {"sample_1,sample_2\n1.5,-2\n0.25,1000\n", SQUARE},
        {"sample\n3\n1\n", "3|1"},
        {"time (s)\n0\n1\n", "no numbers beside its labels"},
        {"m01,m10,ty,tx\n1,2,3,4\n", "1 2 3 4"},
        {"m00,m10,m01\n1,2,3\n", "m10 before m01"},
        {"frame,b,a\n1,2,3\n", "b before a"},
        {"a,b,tx,c,d,ty\n1,0,5,0,1,7\n", "tx before ty"},
        {"frame,a\n1,5\n2,6\n1,7\n", "lines 2 and 4 both have frame 1"},
        {"frame,a\n1,5\n2,6\n4,7\n", "line 4: frame 4 follows 2"},
        {"frame,a,b\n1,5,5\n,6,6\n", "line 3 has no number for its frame"},
    };
    CHECK(SERIES, .ordered = true);

    gw_table table, times;
    scratch_write("t", "amplitude,time (ms)\n7,4\n5,2\n");
    const gw_table_options options = {.size = sizeof options, .ordered = true, .times = &times};
    assert_ok(gw_table_read("t", &options, &table));
    assert_true(table.columns == 1 && table.values[0] == 5 && table.values[1] == 7);
    assert_true(times.rows == 2 && times.values[0] == 0.002 && times.values[1] == 0.004);
    gw_table_free(&table);
    gw_table_free(&times);
}

static void a_spacing_is_told_in_metres(void **state) {
    (void)state;
    static const gw_spacing METRES[] = {{2e6, "µm"}, {2e6, "micron"}, {2e9, "nm"},
                                        {2e10, "Å"}, {2e3, "mm"},     {2, "m"}};
    static const gw_spacing OTHERS[] = {{2, ""}, {2, "deg"}, {2, "ms"}, {2, "m/s"}, {2, "Mm"}};
    for (size_t i = 0; i < sizeof METRES / sizeof *METRES; i++)
        assert_true(gw_spacing_metres(METRES[i]) == 2);
    for (size_t i = 0; i < sizeof OTHERS / sizeof *OTHERS; i++)
        assert_true(gw_spacing_metres(OTHERS[i]) == 0);
}

static void the_locale_changes_nothing(void **state) {
    (void)state;
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8"))
        skip();
    gw_table table;
    scratch_write("t", "1.5 2\n");
    const gw_status status = gw_table_read("t", NULL, &table);
    assert_string_equal(localeconv()->decimal_point, ",");
    assert_non_null(setlocale(LC_NUMERIC, "C"));
    assert_ok(status);
    assert_true(table.values[0] == 1.5);
    gw_table_free(&table);
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(every_form_gives_the_same_values),
                                       SCRATCH_TEST(faults_and_ambiguities_are_named),
                                       SCRATCH_TEST(columns_are_matched_by_name),
                                       SCRATCH_TEST(the_column_count_settles_a_lone_comma),
                                       SCRATCH_TEST(units_are_converted_or_refused),
                                       SCRATCH_TEST(a_matrix_may_be_pasted_from_a_program),
                                       SCRATCH_TEST(a_series_is_put_in_the_order_of_its_key),
                                       SCRATCH_TEST(a_spacing_is_told_in_metres),
                                       SCRATCH_TEST(the_locale_changes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
